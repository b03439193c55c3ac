// Turns two loops that walk neighbouring axes of contiguous tensors into one, so that short or odd rows
// cost neither threads nor alignment.
#pragma once

#include "compiler/planning/nest.h"

namespace tilewright::planning {

void merge_nested_reductions(Program& program, ir::Statements& statements);
void merge_loops(Program& program, Nest& nest);

}  // namespace tilewright::planning
