#include "compiler/planning/scatter_into_outputs.h"

#include <algorithm>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {
namespace {

using Kind = ir::Statement::Kind;

bool copies_let_to_output(const Program& program, const ir::Statement& statement) {
  if (statement.kind != Kind::Define || !is_read(statement.value)) return false;
  const ir::Tensor& from = program.tensor(statement.value->id);
  const ir::Tensor& to = program.tensor(statement.target);
  return from.role == ir::Role::Let && to.role == ir::Role::Output && from.type == to.type &&
         same_values(from.shape, to.shape) && same_values(statement.value->operands, statement.indices);
}

}  // namespace

void scatter_into_outputs(const Program& program, ir::Statements& statements) {
  for (auto copy = statements.end(); copy != statements.begin();) {
    if (!copies_let_to_output(program, *--copy)) continue;
    const int let = copy->value->id;
    const int output = copy->target;
    const auto scatters = [&](const ir::Statement& other) {
      return other.target == let && std::ranges::any_of(other.indices, has_read);
    };
    const auto uses_output = [&](const ir::Statement& other) {
      return other.target == output || ir::reads_tensor(other, output);
    };
    const auto changes_either = [&](const ir::Statement& other) {
      return other.target == let || other.target == output;
    };
    if (std::none_of(statements.begin(), copy, scatters) || std::any_of(statements.begin(), copy, uses_output) ||
        std::any_of(copy + 1, statements.end(), changes_either)) {
      continue;
    }
    copy = statements.erase(copy);
    for (ir::Statement& statement : statements) {
      if (statement.target == let) statement.target = output;
      transform(statement, [&](const ir::Expr& root) { return program.redirect(root, let, output); });
    }
  }
}

}  // namespace tilewright::planning
