#include "compiler/planning/algebra.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::planning {

using ir::Expr;

void widen_packed_targets(Program& program, ir::Statements& statements) {
  for (int id = 0, count = program.tensor_count(); id < count; ++id) {
    const ir::Tensor packed = program.tensor(id);
    if (!is_packed(packed.type) || !is_written(packed.role)) continue;
    const int wide = program.add_temporary(packed.name, ElementType::I8, packed.shape);
    for (ir::Statement& statement : statements) {
      transform(statement, [&](const Expr& root) { return program.redirect(root, id, wide); });
      if (statement.target != id) continue;
      statement.target = wide;
      statement = as_assignment(program, statement);
      statement.value = ir::cast(packed.type, statement.value);
    }
    if (packed.role == ir::Role::InOut) {
      const auto loops = program.loops_over(packed.shape);
      statements.insert(statements.begin(), program.define(wide, loops, program.read(id, indices_of(loops))));
    }
    std::vector<Expr> shape = packed.shape;
    shape.back() = ceil_div(shape.back(), 2);
    const auto loops = program.loops_over(shape);
    const auto nibble = [&](int which) {
      std::vector<Expr> indices = indices_of(loops);
      indices.back() = indices.back() * 2 + which;
      return program.read(wide, indices) % 16;
    };
    statements.push_back(program.define(program.view(id, ElementType::U8, shape), loops, nibble(0) + nibble(1) * 16));
  }
}

}  // namespace tilewright::planning
