// Which values are stored in 16 bits: those that are rounded so anyway, or that only tensor cores read.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// A product cannot read an `f32` let or a formula where it lies, and would first copy it, each product for itself. Such
// an operand becomes a narrowed let instead, where the launch of a reduction can store it or several products share it.
// So does a product's rounded result that passes through memory. It must come before `inline_definitions`.
void narrow_lets(Program& program, ir::Statements& statements);

// Whether a tensor, or the one that it is a view of, is such a let.
bool is_narrowed(const Program& program, int tensor);

}  // namespace tilewright::planning
