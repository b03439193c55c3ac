// Products of wide floats, for which threads load the operands from shared memory element by element.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

// Stores of vectors tie neighbouring sums to neighbouring registers, whose banks then collide with the factors'. Adding
// zero to the sums of FMAs after their loop leaves the assembler free to place them.
void untie_sums(TileProgram& program);

// A whole Mma, by FMAs or by mma.sync. It has finished when the statement has.
Stmt multiply_wide_floats(const TileProgram& program, const Mma& mma);

// wgmma reads TF32 from shared memory only along k. Rows that lie across k are turned in registers, and dealt out in
// this order, which keeps the loads in different banks. `position` is a fragment's, and the lower row is the next.
Expr turned_row(const Expr& position);
// The four registers of one instruction, from `k` on.
std::vector<Expr> load_turned_rows(Sequence& sequence, const SharedTile& tile, const Expr& position, int k);

}  // namespace tilewright::tensorize
