// Pointwise work whose formula differs from piece to piece of an axis, as the gradient of a split does.
#pragma once

#include "compiler/planning/nest.h"

namespace tilewright::planning {

// A thread evaluates every branch of a `where`. So it takes an element from each piece instead, each with its own
// branch alone, and those share what they have in common. The pieces are equal stretches of a row, or its residues.
Nest with_pieces_folded(Program& program, Nest nest);

}  // namespace tilewright::planning
