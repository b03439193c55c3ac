// Reductions of a few inputs, as the area of a box is.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// Writes out the terms of those that a much larger statement reads, so that it computes them itself.
void unroll_short_reductions(const Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
