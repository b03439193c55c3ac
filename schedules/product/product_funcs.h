// The Halide Funcs of a matrix product, and their schedule for a tiling.
#pragma once

#include "compiler/lowering/kernel.h"
#include "schedules/product/product.h"

namespace tilewright::schedules {

lowering::Kernel schedule(const TiledProduct& work, lowering::Symbols& symbols);

}  // namespace tilewright::schedules
