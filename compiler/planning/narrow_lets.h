// Which values are stored in 16 bits: those that are rounded so anyway, or that only tensor cores read.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// A product cannot read an `f32` let or a formula where it lies, and would first copy it, each product for itself. Such
// an operand becomes a narrowed let instead, where the launch of a reduction can store it or several products share it.
// So does a product's rounded result that passes through memory. It must come before `inline_definitions`.
void narrow_lets(Program& program, ir::Statements& statements);

// So does a let that is only copied to other places in 16-bit tensors, as the parts of a packed tensor's gradient are.
void narrow_copied_lets(Program& program, ir::Statements& statements, const std::function<bool(int let)>& may_narrow);

// The name of the narrowed let that takes the place of `let` for all of its readers.
std::string narrowed_name(const Program& program, int let);
// The let of the source whose place a tensor has taken so, if any.
std::optional<int> let_rounded_in(const Program& program, int tensor);
// Whether a tensor, or the one that it is a view of, is a narrowed let.
bool is_narrowed(const Program& program, int tensor);

}  // namespace tilewright::planning
