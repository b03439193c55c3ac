// The Halide Funcs of a chain, and their schedule for a tiling.
#pragma once

#include "compiler/lowering/kernel.h"
#include "schedules/chain/chain.h"

namespace tilewright::schedules {

lowering::Kernel schedule(const TiledChain& work, lowering::Symbols& symbols);

}  // namespace tilewright::schedules
