// How a nest without tensor cores is dealt to threads. Every family but the contraction ends in such launches.
#pragma once

#include <set>
#include <vector>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

// Of one read, in one thread.
inline constexpr int64_t kMaxCachedValues = 96;

// A block is `lanes` neighbouring threads, in `groups()` groups. On `host` both are loops within one task.
struct Tiling {
  // 0: lanes and vectors run across the last row index, and each thread walks its rows' loops.
  // 1: they run along the loops within a row, and each group takes one row.
  int along = 0;
  int vector = 1;
  int lanes = 1;
  int threads = 1;
  int unroll = 1;  // Across: rows a thread takes on the next index.
  int depth = 1;   // Iterations of an inner loop that are unrolled, so that their loads overlap.
  int share = 0;   // Across: the groups share the inner loops instead of taking rows of their own.
  int cache = 0;   // Along: a row is held in registers; 1 for what is read again, 2 for all of it.
  int parts = 1;   // Along: blocks of a cluster that share a row.

  int warm = 0;     // The first blocks hint their loads to the L2 cache while the previous kernel ends.
  int in_turn = 0;  // Along: a block takes all values of the last row index, in order, and keeps its shared tensors.

  int groups() const { return threads / lanes; }
};

// The indices on which the extent of a loop within the nest depends, so that lanes along them would diverge.
std::set<int> bounding_indices(const planning::Nest& nest);
bool has_serial_loops(const planning::Nest& nest);
bool has_shared_tensors(const planning::Program& program, const planning::Nest& nest);

// The loops that a row's threads can share: those of its reductions, and the last spread loop of each phase.
std::vector<ir::Loop> shareable_loops(const planning::Program& program, const planning::Nest& nest);

// Whether successive values of `index` touch neighbouring elements.
bool is_contiguous(const planning::Program& program, const ir::Expr& access, int index);

// A read within a shareable loop, written without that loop's own index, so that equal reads in two loops compare
// equal.
ir::Expr without_index(const ir::Expr& read, int index);
// The reads, so written, that `cache` holds in registers.
ir::ExprSet cached_reads(const planning::Program& program, const planning::Nest& nest, int cache);

}  // namespace tilewright::schedules
