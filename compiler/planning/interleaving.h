// Neighbouring results of a strided transposed convolution belong to different residues, and so lie far apart in a
// tile, or in different tiles. Storing them one by one takes several times as long as the product. So it stores whole
// tiles into the workspace, and a launch of its own deals them out.
#pragma once

#include "compiler/planning/nest.h"

namespace tilewright::planning {

struct Interleaving {
  Nest written;
  std::map<int, ir::Expr> places;  // Of the rows that only the product has, in terms of the written ones.
};

// Whether the stores of a nest of one phase lose nothing by a stay in the workspace.
bool can_interleave(const Program& program, const Nest& written);

// Makes `product` store into temporaries that have its rows for axes. Gives the nest that then makes the true stores.
Nest interleave(Program& program, Nest& product, const Interleaving& interleaving);

}  // namespace tilewright::planning
