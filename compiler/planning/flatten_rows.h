// A row whose elements lie in several runs, as a channel's do in a batch of images, is walked by one index. All its
// threads can then share it, and keep it in registers.
#pragma once

#include "compiler/planning/nest.h"

namespace tilewright::planning {

// Where the runs are short, as a group's channels are with channels last, each channel first gets a sum of its own.
// Vectors then run across the groups. False if there was no such sum.
bool sum_short_runs_last(Program& program, ir::Statements& statements);

void flatten_row_reductions(Program& program, ir::Statements& statements);

// Makes each phase walk the row as the nest's reductions do, and write what both read in the same way.
void walk_like_reductions(Program& program, Nest& nest);

}  // namespace tilewright::planning
