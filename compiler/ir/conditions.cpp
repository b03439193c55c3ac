#include "compiler/ir/conditions.h"

#include <algorithm>

namespace tilewright::ir {

void require(Operator& op, const Condition& condition) {
  const auto& [left, right, reason] = condition;
  const Expr length = binary(Op::Min, binary(Op::Sub, left, right), binary(Op::Sub, right, left));
  const auto is_known = [&](const Tensor& tensor) { return as_condition(tensor) && equal(tensor.shape[0], length); };
  if (equal(left, right) || std::ranges::any_of(op.tensors, is_known)) return;
  op.add_tensor({reason, Role::Let, ElementType::Bool, {length}});
}

std::optional<Condition> as_condition(const Tensor& tensor) {
  if (tensor.name.find(' ') == std::string::npos) return std::nullopt;
  const Expr& difference = tensor.shape[0]->operands[0];
  return Condition{difference->operands[0], difference->operands[1], tensor.name};
}

}  // namespace tilewright::ir
