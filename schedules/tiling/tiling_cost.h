// Roughly how long a nest takes under each tiling.
#pragma once

#include <array>
#include <vector>

#include "schedules/tiling/tiling.h"

namespace tilewright::schedules {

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
    double traffic;          // Its share of the bytes from or to device memory.
    double row_length;       // Of its tensor.
    double gathers = 0;      // Loads in all, where data chooses them within a slab,
    double slab = 0;         // which has so many bytes.
    bool is_turned = false;  // A pointwise nest loads it in vectors along the row before the last.
    bool is_fresh = false;   // It loads a row's own elements, which no other pass reads.
  };

  // One loop of a row: a reduction or a phase.
  struct Pass {
    double length = 1;  // Iterations that threads can share.
    double inner = 1;   // Iterations in order within each.
    // By whether they differ along the loop (1), the last row (2) and the row before it (4).
    std::array<double, 8> operations{};
    std::array<double, 8> invariant{};  // Those of them that depend on the row alone.
    double code = 0;                    // Instructions in one copy of its body.
    double reductions = 0;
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
  int window_terms_;
  std::vector<double> rows_;
  std::vector<Pass> passes_;
  bool is_pointwise_ = false;
  bool is_plain_copy_ = false;  // Without loops, into unpadded rows of the workspace.
  double row_operations_ = 0;   // Of the passes' operations, those that a row needs once.
  double bytes_ = 0;
  double bytes_read_again_ = 0;  // By later passes over a row, unless registers hold it.
  double atomic_microseconds_ = 0;
  bool has_vector_atomics_ = false;
  double cached_instructions_ = 0;
  std::array<double, 3> cached_reads_{};
};

}  // namespace tilewright::schedules
