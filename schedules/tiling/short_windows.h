// Reductions over a few places on each of several axes, as in pooling and depthwise convolutions. A thread that unrolls
// all of one loads each element once for its neighbouring results.
#pragma once

#include "compiler/planning/nest.h"
#include "schedules/tiling/tiling.h"

namespace tilewright::schedules {

// The terms of a reduction and those within it, if they are constant and few. Else 0.
int window_terms(const ir::Expr& reduction);

// The most terms of the nest's windows, on a GPU, if it has nothing else to loop over. Else 0.
int window_terms(const planning::Program& program, const planning::Nest& nest);

inline bool unrolls_windows(const Tiling& tiling, int terms) {
  return terms > 0 && tiling.depth >= terms && !tiling.along && !tiling.share;
}

}  // namespace tilewright::schedules
