#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// A `let` that is scattered into and then copied to an output lives in that output, which saves a pass over it.
void scatter_into_outputs(const Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
