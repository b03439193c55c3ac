#include "compiler/gradient/tidy.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/conditions.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;

std::vector<bool> live_tensors(const ir::Operator& op) {
  std::vector<bool> is_live;
  is_live.reserve(op.tensors.size());
  for (const ir::Tensor& tensor : op.tensors)
    is_live.push_back(tensor.role != ir::Role::Let || ir::as_condition(tensor));
  for (auto statement = op.statements.rbegin(); statement != op.statements.rend(); ++statement) {
    if (!is_live[statement->target]) continue;
    for_each_node(*statement, [&](const Expr& expr) {
      if (expr->op == ir::Op::Read) is_live[expr->id] = true;
    });
  }
  return is_live;
}

void renumber(ir::Operator& op, ir::Statement& statement, const std::vector<int>& new_ids) {
  const auto fresh_copy = [&](int index) { return op.add_index(op.index_names[index]); };
  std::map<int, Expr> loop_indices;
  const auto apply = [&](Expr& root) {
    root = ir::rewrite(ir::substitute(root, loop_indices), [&](const Expr& expr) {
      const bool names_tensor = expr->op == ir::Op::Read || expr->op == ir::Op::Scalar;
      if (!names_tensor && !ir::is_reduction(expr->op)) return expr;
      ir::Node node = *expr;
      node.id = names_tensor ? new_ids[expr->id] : fresh_copy(expr->id);
      if (!names_tensor) node.operands[1] = ir::substitute(expr->term(), {{expr->id, ir::index(node.id)}});
      return ir::make(std::move(node));
    });
  };
  statement.target = new_ids[statement.target];
  for (ir::Loop& loop : statement.loops) {
    apply(loop.extent);
    const int old = std::exchange(loop.index, fresh_copy(loop.index));
    loop_indices[old] = ir::index(loop.index);
  }
  std::ranges::for_each(statement.indices, apply);
  apply(statement.value);
}

}  // namespace

std::vector<int> tidy(ir::Operator& op) {
  const std::vector<bool> is_live = live_tensors(op);
  const auto rank = [](ir::Role role) { return role == ir::Role::Let ? 2 : role == ir::Role::Output ? 1 : 0; };
  std::vector<ir::Tensor> kept;
  std::vector<int> new_ids(op.tensors.size(), -1);
  for (int wanted = 0; wanted <= 2; ++wanted) {
    for (size_t id = 0; id < op.tensors.size(); ++id) {
      if (!is_live[id] || rank(op.tensors[id].role) != wanted) continue;
      new_ids[id] = static_cast<int>(kept.size());
      kept.push_back(op.tensors[id]);
    }
  }
  op.tensors = std::move(kept);
  std::erase_if(op.statements, [&](const ir::Statement& statement) { return !is_live[statement.target]; });
  for (ir::Statement& statement : op.statements) renumber(op, statement, new_ids);
  return new_ids;
}

}  // namespace tilewright::gradient
