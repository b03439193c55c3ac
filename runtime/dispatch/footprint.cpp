#include "runtime/dispatch/footprint.h"

#include <cstdlib>
#include <functional>

namespace tilewright::runtime {
namespace {

using plan::kMaxElements;

// A tensor as rows along its axis of largest stride.
struct Rows {
  int64_t pitch = 0;
  int64_t width = 0;
};

Rows rows_of(const plan::Operand& tensor, int unit_bytes) {
  int64_t reach = 1;
  int64_t pitch = 0;
  int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 1) continue;
    if (tensor.strides[axis] < 0) return {};
    reach += (tensor.shape[axis] - 1) * tensor.strides[axis];
    if (tensor.strides[axis] > pitch) pitch = tensor.strides[axis], count = tensor.shape[axis];
  }
  return {pitch * unit_bytes, (reach - (count - 1) * pitch) * unit_bytes};
}

}  // namespace

std::optional<Footprint> footprint_of(const plan::Operand& tensor, int unit_bytes) {
  if (!tensor.data) return Footprint{0, 0};
  int64_t elements = 1;
  int64_t below = 0;
  int64_t above = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(elements, tensor.shape[axis], &elements) || elements > kMaxElements ||
        __builtin_mul_overflow(tensor.shape[axis] - 1, tensor.strides[axis], &reach) || reach > kMaxElements ||
        reach < -kMaxElements) {
      return std::nullopt;
    }
    (reach < 0 ? below : above) += reach;
  }
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  return Footprint{address + below * unit_bytes, address + above * unit_bytes};
}

bool may_repeat_elements(const plan::Operand& tensor) {
  // Each axis must step over everything that the axes of smaller stride reach.
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] <= 1) continue;
    const int64_t stride = std::abs(tensor.strides[axis]);
    int64_t reach = 0;
    for (int other = 0; other < tensor.rank; ++other) {
      const int64_t step = std::abs(tensor.strides[other]);
      if (other != axis && step <= stride) reach += (tensor.shape[other] - 1) * step;
    }
    if (stride <= reach) return true;
  }
  return false;
}

bool are_side_by_side(const plan::Operand& a, int a_unit_bytes, const plan::Operand& b, int b_unit_bytes) {
  if (std::less()(b.data, a.data)) return are_side_by_side(b, b_unit_bytes, a, a_unit_bytes);
  const Rows left = rows_of(a, a_unit_bytes);
  const Rows right = rows_of(b, b_unit_bytes);
  if (left.pitch == 0 || left.pitch != right.pitch) return false;
  const int64_t column = (reinterpret_cast<uintptr_t>(b.data) - reinterpret_cast<uintptr_t>(a.data)) % left.pitch;
  return column >= left.width && column + right.width <= left.pitch;
}

}  // namespace tilewright::runtime
