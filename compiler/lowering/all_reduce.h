// Combines the accumulators that threads hold in registers, so that each ends with the result of all.
#pragma once

#include "compiler/lowering/kernel.h"

namespace tilewright::lowering {

struct Collective {
  const Accumulator& accumulator;
  std::vector<std::pair<std::string, Type>> buffers;  // One for each part of the accumulator's state.
  int elements;                                       // Independent accumulators in each buffer.
};

// Over `count` threads, `stride` apart; both are powers of two. Shuffles within a warp, then shared memory.
// Code that `repeats` must not overwrite that memory while others still read it.
Stmt reduce_over_threads(const Collective& collective, int stride, int count, bool repeats, LoweredKernel& out);

// Over the blocks of the cluster, in rank order. All threads of a block must already agree, and each
// such statement may run only once.
Stmt reduce_over_cluster(const Collective& collective, LoweredKernel& out);
// Goes before those statements. It waits until every block has started, since only then has it shared memory.
Stmt prepare_cluster(const LoweredKernel& out);

}  // namespace tilewright::lowering
