// Which tilings of a nest are legal, and roughly how long each takes.
#pragma once

#include "schedules/family.h"
#include "schedules/tiling/tiling.h"

namespace tilewright::schedules {

class TilingRules {
 public:
  TilingRules(const planning::Program& program, const planning::Nest& nest);

  // The knobs that matter for this nest in one direction, `parts` aside.
  std::vector<Knob<Tiling>> knobs(bool along) const;
  // Why a tiling is illegal or pointless; null where it is neither.
  const char* objection(const Tiling& tiling) const;
  size_t nodes() const { return nodes_; }
  bool has_shareable_loops() const { return longest_shared_ > 0; }

 private:
  const char* objection_across(const Tiling& tiling) const;
  const char* objection_along(const Tiling& tiling) const;

  bool is_host_;
  bool has_serial_;
  bool has_shared_tensors_;
  bool has_loops_ = false;
  bool can_unroll_ = false;
  size_t rank_;
  size_t nodes_ = 0;
  int64_t width_ = 1;   // The most values of the last row index,
  int64_t height_ = 1;  // and of the one before it.
  int64_t longest_shared_ = 0;
  int vector_across_ = 1;
  int vector_along_ = 1;
  std::array<size_t, 3> cached_reads_{};
};

class TilingCost {
 public:
  TilingCost(const planning::Program& program, const planning::Nest& nest, const SizePoint& point);

  double microseconds(const Tiling& tiling) const;

 private:
  enum class Stride { None, Unit, Far };

  struct Access {
    double bytes;
    double count;  // For each iteration of its pass.
    Stride along;
    Stride across;
    bool uses_second_row;
    bool is_load;
    double traffic;     // Its share of the bytes from or to device memory.
    double row_length;  // Of its tensor.
  };

  // One loop of a row: a reduction or a phase.
  struct Pass {
    double length = 1;  // Iterations that threads can share.
    double inner = 1;   // Iterations in order within each.
    // By whether they differ along the loop (1), the last row (2) and the row before it (4).
    std::array<double, 8> operations{};
    bool is_reduction = false;
    bool reads_own_stores = false;
    std::vector<Access> accesses;
  };

  // Of one thread, or on `host` of one vector of rows.
  struct Effort {
    double instructions = 0;
    double transactions = 0;
    double waits = 0;  // Round trips to memory, one after another.
  };

  Effort effort(const Tiling& tiling) const;
  double blocks(const Tiling& tiling) const;
  double wasted_bytes(const Tiling& tiling) const;

  Target target_;
  std::vector<double> rows_;
  std::vector<Pass> passes_;
  double bytes_ = 0;
  double bytes_read_again_ = 0;  // By later passes over a row, unless registers hold it.
  double atomic_microseconds_ = 0;
  std::array<double, 3> cached_reads_{};
};

// The best legal tiling by the cost model, at the largest sizes.
Tiling default_tiling(const planning::Program& program, const planning::Nest& nest);

SizePoint largest_sizes(const planning::Program& program);
std::vector<SizeRange> as_ranges(const SizePoint& point);

}  // namespace tilewright::schedules
