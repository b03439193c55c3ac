#include "compiler/planning/algebra.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::planning {

using ir::Expr;

namespace {

// The codes 0 to 7 stand for 0, 0.5, 1, 1.5, 2, 3, 4 and 6. Dividing tells the two zeros apart.
Expr f4e2m1_code(const Expr& value) {
  const auto real = [](double number) { return ir::real(number, ElementType::F32); };
  const Expr size = ir::unary(ir::Op::Abs, value);
  const Expr code = ir::cast(ElementType::U4, least(least(size * 2, size + 2), size * real(0.5) + 4));
  return code + choose(less(real(1) / value, real(0)), ir::integer(8), ir::integer(0));
}

}  // namespace

void widen_packed_targets(Program& program, ir::Statements& statements) {
  for (int id = 0, count = program.tensor_count(); id < count; ++id) {
    const ir::Tensor packed = program.tensor(id);
    if (!is_packed(packed.type) || !is_written(packed.role)) continue;
    const bool is_real = is_float(packed.type);
    const int wide = program.add_temporary(packed.name, is_real ? ElementType::F32 : ElementType::I8, packed.shape);
    for (size_t i = 0; i < statements.size(); ++i) {
      ir::Statement& statement = statements[i];
      transform(statement, [&](const Expr& root) { return program.redirect(root, id, wide); });
      if (statement.target != id) continue;
      statement.target = wide;
      // A `for` rounds a float once, when it ends.
      if (is_real && statement.kind != ir::Statement::Kind::Define) {
        const auto loops = program.loops_over(packed.shape);
        const Expr rounded = ir::cast(packed.type, program.read(wide, indices_of(loops)));
        statements.insert(statements.begin() + static_cast<int>(i) + 1, program.define(wide, loops, rounded));
        continue;
      }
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
      return is_real ? f4e2m1_code(program.read(wide, indices)) : program.read(wide, indices) % 16;
    };
    statements.push_back(program.define(program.view(id, ElementType::U8, shape), loops, nibble(0) + nibble(1) * 16));
  }
}

}  // namespace tilewright::planning
