// Takes a row operand's codes, and their scales and zero points, from shared memory to the threads that multiply them.
// The other operand stays in shared memory in the order of k, so each thread needs two of every eight codes of a row.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

// For a tile that is contiguous across k: how many neighbouring rows reach a thread in one load.
int rows_in_load(const SharedTile& tile, int fragments);
// Which of a cell's rows lies first in memory, which second, and so on.
std::vector<int> row_order(const SharedTile& tile);

// As Fragments::load_rows. `loaded` has what the slice's earlier instructions have read for this operand.
std::vector<std::vector<Expr>> unpack_rows(Sequence& sequence, const TileProgram& program, const Fragments& fragments,
                                           const Mma::Operand& operand, int first, int count, NamedValues& loaded);

}  // namespace tilewright::tensorize
