// Hints to the L2 cache for a block's first slices, given while the previous kernel ends. That cache is coherent, so a
// hint is safe whatever that kernel writes; one at a place found from stale data is merely wasted.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// For the task that the grid's loops name, by a warp or by one thread of it. The program's first loop gives the slices.
Stmt hint_first_slices(const TileProgram& program, Symbols& symbols, bool is_warp);

}  // namespace tilewright::tensorize
