// How the multiplying threads of a block share a product's preamble: a warp takes a row, with all its loads under way
// at once.
#pragma once

#include "schedules/product/product.h"
#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

// Of shared memory, for all its results.
inline constexpr int kPreambleBytes = 256;

TiledNest tiled_preamble(const TiledProduct& work);
// Of each thread; 0 without a preamble.
int preamble_registers(const TiledProduct& work);

}  // namespace tilewright::schedules
