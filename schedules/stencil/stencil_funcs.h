// The Halide Funcs of a stencil, and their schedule.
#pragma once

#include "compiler/lowering/kernel.h"
#include "schedules/stencil/stencil.h"

namespace tilewright::schedules {

lowering::Kernel schedule(const TiledStencil& work, lowering::Symbols& symbols);

}  // namespace tilewright::schedules
