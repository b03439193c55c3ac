// A sweep as Halide Funcs with their schedule.
#pragma once

#include "compiler/lowering/kernel.h"
#include "schedules/sweep/sweep.h"

namespace tilewright::schedules {

lowering::Kernel schedule(const TiledSweep& work, lowering::Symbols& symbols);

}  // namespace tilewright::schedules
