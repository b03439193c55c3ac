// Scatters whose positions are formulas of one index each, as in the gradients of resizing and of padding.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// A `+=` at such positions becomes a definition. The formulas are worked out for every turn, which gives a short band
// of turns that can reach each element. False if it found none.
bool gather_formulas(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
