#include <algorithm>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {

using ir::Expr;

void buffer_in_place_definitions(Program& program, ir::Statements& statements) {
  for (ir::Statement statement : std::exchange(statements, {})) {
    const auto is_elsewhere = [&](const Expr& read) { return !same_values(read->operands, statement.indices); };
    const bool reduces_itself = ir::any_node(statement.value, [&](const Expr& expr) {
      return ir::is_reduction(expr->op) && ir::reads_tensor(expr, statement.target);
    });
    if (statement.kind == ir::Statement::Kind::Define &&
        (reduces_itself || std::ranges::any_of(reads_of(statement, statement.target), is_elsewhere))) {
      const ir::Tensor target = program.tensor(statement.target);
      const int buffer = program.add_temporary(target.name, target.type, target.shape);
      statements.push_back(program.define(buffer, statement.loops, statement.value));
      const auto loops = program.loops_over(target.shape);
      statement = program.define(statement.target, loops, program.read(buffer, indices_of(loops)));
    }
    statements.push_back(statement);
  }
}

}  // namespace tilewright::planning
