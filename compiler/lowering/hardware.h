// Where a thread is, and how threads meet.
#pragma once

#include "compiler/lowering/calls.h"
#include "compiler/lowering/kernel.h"

namespace tilewright::lowering {

inline constexpr int kWarpSize = 32;

// Of values that are never negative; cheaper than Halide's signed division.
Expr quotient(const Expr& a, const Expr& b);
Expr remainder(const Expr& a, const Expr& b);
// Defines the variables of `loops`, outermost first, from a row-major position in them.
void split_position(Sequence& sequence, Expr position, const std::vector<std::pair<std::string, Expr>>& loops);

Expr thread_number();
Expr cluster_rank(int cluster);
Expr shared_address(const Expr& byte_offset);
// The same place in another block of the cluster.
Expr address_in_cluster(const Expr& address, const Expr& rank);

Stmt prefetch_to_cache(const std::string& memory, const Expr& byte_offset);

// A value from the lane whose number differs in the bits of `mask`.
Expr shuffle_xor(const Expr& value, int mask);
Stmt sync_warp();
Stmt sync_block();
// Each thread of the cluster arrives, then waits. An `ordered` arrival publishes the thread's earlier writes.
Stmt cluster_arrive(bool ordered);
Stmt cluster_wait();
// Nothing before this may touch the results of the kernels before this one.
Stmt await_predecessor();
// The next kernel may start once each block has said so or ended.
Stmt admit_successor();

}  // namespace tilewright::lowering
