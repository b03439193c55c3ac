// A strided transposed convolution whose result is only reduced needs no launch that interleaves it.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// Such a `let` gives way to its residues, from which the reduction takes each element where it lies.
void reduce_residues_in_place(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
