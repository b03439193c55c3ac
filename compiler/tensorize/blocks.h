// The program of a block, for each generation of tensor cores.
#pragma once

#include "compiler/tensorize/multipliers.h"

namespace tilewright::tensorize {

// sm_90a: a warp feeds the rings by TMA, and warpgroups multiply with wgmma.
Stmt hopper_block(const TileProgram& program, const TaskOrder& order, Symbols& symbols, LoweredKernel& out);

// sm_80: all threads feed the rings by cp.async, and multiply with mma.sync.
Stmt ampere_block(const TileProgram& program, const TaskOrder& order, Symbols& symbols, LoweredKernel& out);

}  // namespace tilewright::tensorize
