// Operand tiles that threads put into shared memory, from any expression of their line and column.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

// For the threads numbered `thread`, of whole warpgroups. Those of TileLoad::Vectors only start their copies.
Stmt fill_by_threads(const SharedTile& tile, const Expr& slot, const Expr& thread, int threads, Symbols& symbols);

}  // namespace tilewright::tensorize
