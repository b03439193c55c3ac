// Which tilings of a nest are legal.
#pragma once

#include <array>
#include <vector>

#include "schedules/common/knob.h"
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
  int window_terms_;
  int64_t width_ = 1;   // The most values of the last row index,
  int64_t height_ = 1;  // and of the one before it.
  int64_t longest_shared_ = 0;
  int vector_across_ = 1;
  int vector_along_ = 1;
  std::array<size_t, 3> cached_reads_{};
};

}  // namespace tilewright::schedules
