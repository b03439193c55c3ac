// Stream-K: the sums of an unfinished tile pass through the workspace, from each warp to its like in a later block.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

// Leaves this warp's sums for the block that finishes the tile.
Stmt hand_over_sums(const TileProgram& program, Symbols& symbols);
// Waits for the sums of so many clusters before this one, and adds them in a fixed order.
Stmt take_over_sums(const TileProgram& program, const Expr& clusters, Symbols& symbols);

}  // namespace tilewright::tensorize
