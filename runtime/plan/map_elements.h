// What the elements of a tensor map are.
#pragma once

#include "runtime/plan/plan.h"

namespace tilewright::plan {

// In place of a size: f32 elements, which the copy engine rounds to TF32, with ties to even, as it loads them.
inline constexpr int kRoundedToTf32 = -4;

inline int bytes_of_element(const TensorMap& map) {
  return map.element_bytes == kRoundedToTf32 ? sizeof(float) : map.element_bytes;
}

}  // namespace tilewright::plan
