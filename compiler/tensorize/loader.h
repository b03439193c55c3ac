// The loading warp of a Hopper block. It fills slots in the order in which the multiplying warps acquire them.
#pragma once

#include "compiler/tensorize/barriers.h"
#include "compiler/tensorize/task_order.h"

namespace tilewright::tensorize {

Stmt load_rings(const TileProgram& program, const TaskOrder& order, const Barriers& barriers, Symbols& symbols);

}  // namespace tilewright::tensorize
