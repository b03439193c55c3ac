#include "tuner/common/precision.h"

#include <algorithm>

namespace tilewright::tuner {

std::string precision_of(const ir::Operator& op) {
  const auto has = [&](const auto& is_wanted) {
    return std::ranges::any_of(
        op.statements, [&](const ir::Statement& statement) { return ir::any_node(statement.value, is_wanted); });
  };
  const auto is_narrow = [&](const ir::Expr& expr) {
    if (expr->op != ir::Op::Read && expr->op != ir::Op::Cast) return false;
    const ElementType type = expr->op == ir::Op::Read ? op.tensors[expr->id].type : expr->cast_type;
    return bits_of(type) < 32 && type != ElementType::Bool;
  };
  if (has(is_narrow)) return "";
  if (has([](const ir::Expr& expr) { return expr->op == ir::Op::Tf32; })) return "tf32";
  return has([](const ir::Expr& expr) { return expr->type == ElementType::F32; }) ? "f32" : "f64";
}

}  // namespace tilewright::tuner
