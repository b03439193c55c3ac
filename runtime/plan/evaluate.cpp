#include "runtime/plan/evaluate.h"

#include <algorithm>

#include "runtime/plan/integer_math.h"

namespace tilewright::plan {
namespace {

using Kind = Formula::Kind;

// Most operands are constants or sizes, which are not worth a call.
int64_t operand_value(const Formula& formula, const Bindings& bindings) {
  if (formula.kind == Kind::Constant) return formula.value;
  if (formula.kind == Kind::Size) return bindings.sizes[formula.value];
  return evaluate(formula, bindings);
}

}  // namespace

int64_t evaluate(const Formula& formula, const Bindings& bindings) {
  switch (formula.kind) {
    case Kind::Constant: return formula.value;
    case Kind::Size: return bindings.sizes[formula.value];
    case Kind::Stride: return bindings.operands[formula.value].strides[formula.axis];
    case Kind::Address: return reinterpret_cast<intptr_t>(bindings.operands[formula.value].data);
    case Kind::ResidentClusters: return bindings.resident_clusters;
    case Kind::PrefetchConst: return bindings.prefetch_const;
    default: break;
  }
  const int64_t a = operand_value(formula.operands[0], bindings);
  const int64_t b = operand_value(formula.operands[1], bindings);
  switch (formula.kind) {
    case Kind::Add: return wrapping_add(a, b);
    case Kind::Subtract: return wrapping_sub(a, b);
    case Kind::Multiply: return wrapping_mul(a, b);
    case Kind::Divide: return floor_div(a, b);
    case Kind::Modulo: return floor_mod(a, b);
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    case Kind::Less: return a < b;
    default: return a == b;
  }
}

const Condition* first_broken(std::span<const Condition> conditions, const Bindings& bindings) {
  for (const Condition& condition : conditions) {
    if (evaluate(condition.formula, bindings) == 0) return &condition;
  }
  return nullptr;
}

int64_t stored_extent(const Parameter& parameter, int axis, std::span<const int64_t> sizes) {
  const int64_t extent = operand_value(parameter.shape[axis], {sizes});
  const bool in_pairs = is_packed(parameter.type) && axis + 1 == std::ssize(parameter.shape);
  return in_pairs && extent > 0 ? extent - extent / 2 : extent;
}

std::vector<int64_t> stored_shape(const Parameter& parameter, std::span<const int64_t> sizes) {
  std::vector<int64_t> shape(parameter.shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) shape[axis] = stored_extent(parameter, axis, sizes);
  return shape;
}

}  // namespace tilewright::plan
