// The Halide Funcs of a nest, and their schedule for a tiling.
#pragma once

#include "compiler/lowering/kernel.h"
#include "schedules/launch.h"

namespace tilewright::schedules {

lowering::Kernel schedule(const TiledNest& work, lowering::Symbols& symbols);

}  // namespace tilewright::schedules
