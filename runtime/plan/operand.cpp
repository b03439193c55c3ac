#include "runtime/plan/operand.h"

#include <algorithm>

namespace tilewright::plan {

Operand Operand::tensor(void* data, std::span<const int64_t> shape, const int64_t* strides) {
  Operand operand{};
  operand.point_at(data, shape, strides);
  return operand;
}

void Operand::point_at(void* first, std::span<const int64_t> extents, const int64_t* steps) {
  const bool empty = std::ranges::any_of(extents, [](int64_t extent) { return extent == 0; });
  data = empty ? nullptr : first;
  rank = static_cast<int>(extents.size());
  uint64_t dense = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    shape[axis] = extents[axis];
    strides[axis] = !steps || empty || extents[axis] == 1 ? static_cast<int64_t>(dense) : steps[axis];
    dense *= extents[axis];
  }
}

bool Operand::is_empty() const {
  return std::any_of(shape.begin(), shape.begin() + rank, [](int64_t extent) { return extent == 0; });
}

}  // namespace tilewright::plan
