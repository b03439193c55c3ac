// Operand tiles that threads put into shared memory, from any expression of their line and column.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

// For the threads numbered `thread`, of whole warpgroups. Those of TileLoad::Vectors only start their copies.
Stmt fill_by_threads(const SharedTile& tile, const Expr& slot, const Expr& thread, int threads, Symbols& symbols);

// Takes out of `tile` the reads that place its lines, as of a gather's indices, where they are the same in each
// `slice`. Gives the statement that makes them once, and then runs a `loop` that fills the tile.
Stmt with_line_reads_before(SharedTile& tile, const std::string& slice, const Expr& thread, int threads,
                            Symbols& symbols, const std::function<Stmt()>& loop);

}  // namespace tilewright::tensorize
