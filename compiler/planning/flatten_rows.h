// A row whose elements lie in several runs, as a channel's do in a batch of images, is walked by one index. All its
// threads can then share it, and keep it in registers.
#pragma once

#include "compiler/planning/nest.h"

namespace tilewright::planning {

void flatten_row_reductions(Program& program, ir::Statements& statements);

// Makes each phase walk the row as the nest's reductions do, and write what both read in the same way.
void walk_like_reductions(Program& program, Nest& nest);

}  // namespace tilewright::planning
