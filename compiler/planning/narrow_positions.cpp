#include "compiler/planning/narrow_positions.h"

#include <algorithm>

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

void narrow_positions(Program& program, ir::Statements& statements) {
  constexpr double kManyPositions = 0x1p18;
  for (ir::Statement& definition : statements) {
    const int wide = definition.target;
    const ir::Tensor tensor = program.tensor(wide);
    const auto writes_it = [&](const ir::Statement& other) { return program.owner(other.target) == wide; };
    if (!ir::is_arg_reduction(definition.value->op) || ir::is_ranked(definition.value->op) ||
        definition.kind != ir::Statement::Kind::Define || tensor.role != ir::Role::Let ||
        tensor.type != ElementType::I64 || Bounds(program).most(tensor.shape) < kManyPositions ||
        std::ranges::count_if(statements, writes_it) != 1) {
      continue;
    }
    const bool fits_byte =
        bounds_in(program, definition).of(definition.value).within(Interval::of_type(ElementType::U8));
    const int narrow = program.add_temporary(tensor.name, fits_byte ? ElementType::U8 : ElementType::I32, tensor.shape);
    definition.target = narrow;
    for (ir::Statement& reader : statements)
      transform(reader, [&](const ir::Expr& root) { return program.redirect(root, wide, narrow); });
  }
}

}  // namespace tilewright::planning
