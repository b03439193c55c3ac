#include "schedules/intermediates.h"

#include <algorithm>

namespace tilewright::schedules {

bool holds_its_source_value(const planning::Program& program, int tensor) {
  const ir::Operator& op = program.source();
  if (tensor >= op.tensors.size() || op.tensors[tensor].role != ir::Role::Let) return false;
  const auto last = std::ranges::find(op.statements.rbegin(), op.statements.rend(), tensor, &ir::Statement::target);
  if (std::ranges::count(op.statements, tensor, &ir::Statement::target) == 1) return true;

  // Of several statements the last may be inlined, or be dead, unless it is a recurrence or a scatter that all readers
  // follow.
  const auto reads_it = [&](const ir::Statement& statement) {
    return statement.target != tensor && ir::reads_tensor(statement, tensor);
  };
  if (last == op.statements.rend() || last->kind == ir::Statement::Kind::Define ||
      std::any_of(last, op.statements.rend(), reads_it))
    return false;
  const auto is_elsewhere = [&](const ir::Expr& read) {
    return !std::ranges::equal(read->operands, last->indices, ir::equal);
  };
  return std::ranges::any_of(ir::reads_of(*last, tensor), is_elsewhere) ||
         ir::any_node(last->indices, [&](const ir::Expr& expr) {
           return expr->op == ir::Op::Read && op.tensors[expr->id].role != ir::Role::Let;
         });
}

}  // namespace tilewright::schedules
