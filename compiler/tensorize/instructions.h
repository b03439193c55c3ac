// The PTX instructions of tensor-core kernels, by name. Addresses in shared memory are 32-bit.
#pragma once

#include <variant>

#include "compiler/lowering/hardware.h"

namespace tilewright::tensorize::isa {

using lowering::Expr;
using lowering::Stmt;
using lowering::Type;

// Within a warp.

// True in one thread, always the same. The assembler then issues copies without a loop over the threads.
Expr is_elected();
// The assembler knows this value to be the same in all threads.
Expr from_first_lane(const Expr& value);
// Among four neighbouring lanes.
Expr from_thread_of_row(const Expr& value, const Expr& thread);
Expr in_all_lanes(const Expr& condition);
// Each nibble of `selector` picks a byte of the two words.
Expr permute_bytes(const Expr& low, const Expr& high, const Expr& selector);
// Four matrices of 8 by 8 16-bit units. Lanes 8i to 8i + 7 give the lines of register i.
Expr load_matrices(const Expr& address, bool transposed);
Stmt store_matrices(const Expr& address, const Expr& registers, bool transposed);
// Up to 16 bytes of floats. The assembler keeps these loads in order and apart, and so the FMAs that follow them.
Expr load_shared(Type type, const Expr& address, int offset);

// Registers.

// Keeps the compiler from moving the making or the use of these registers across this point.
Expr pinned(const Expr& registers);
Expr arbitrary(Type type);
Stmt lower_register_limit(int registers);
Stmt raise_register_limit(int registers);

// Barriers that count threads. Number 0 is the whole block's.

inline constexpr int kMultipliersBarrier = 1;
inline constexpr int kFirstPingPongBarrier = 2;
Stmt barrier_sync(const Expr& number, int threads);
Stmt barrier_arrive(const Expr& number, int threads);

// Barriers in shared memory, which also count the bytes that copies bring.

inline constexpr int kMbarrierBytes = 8;
Stmt mbarrier_init(const Expr& barrier, int arrivals);
Stmt publish_mbarriers();
Stmt mbarrier_arrive(const Expr& barrier);
Stmt mbarrier_arrive_in_cluster(const Expr& barrier);
Stmt mbarrier_arrive_expecting(const Expr& barrier, int bytes);
// Until the phase with this parity is complete.
Stmt mbarrier_wait(const Expr& barrier, const Expr& parity);

// Fences.

// Shows a thread's writes to shared memory to the tensor cores and the copy engine.
Stmt publish_to_async();
// Likewise to the cluster. An ordered arrival would take a round trip to the L2 cache.
Stmt publish_to_cluster();
// Waits even for loads whose values go unused.
Stmt finish_loads();
Expr load_volatile(Type integer, const Expr& address);
Expr load_in_cluster(Type vector, const Expr& address);

// The copy engine.

struct Box {
  Expr map;
  std::vector<Expr> coordinates;  // Outermost first.
  std::vector<Expr> distances;    // Likewise, in im2col mode: from each pixel to the one that is read.
};

struct LoadOptions {
  Expr multicast;  // A mask of the cluster's blocks.
  Expr policy;     // For the L2 cache.
};

Stmt prefetch_map(const Expr& map);
Expr evict_first_policy();
Stmt tma_load(const Expr& to, const Box& box, const Expr& barrier, const LoadOptions& options = {});
Stmt tma_prefetch(const Box& box);
// Each store is a group of its own.
Stmt tma_store(const Box& box, const Expr& from);
Stmt await_tma_reads(int pending);
Stmt await_tma_stores();

// A thread's own copies, of `size` bytes of which the first so many come from memory and the rest are zeros.

// Those that are `reused` stay in the multiprocessor's cache, as all short ones do.
Stmt copy_async(const Expr& to, const Expr& from, const Expr& bytes, int size = 16, bool reused = false);
// Once the thread's copies so far have landed. It is one of the arrivals that the barrier counts.
Stmt arrive_after_copies(const Expr& barrier);
Stmt commit_copies();
Stmt await_copies(int pending);

// The suffix of a load or a store that moves these bits, as in ".v4.b32".
std::string moving(Type type);

// Products.

struct Shape {
  int columns;
  int depth;
  std::string sum_type;
  std::string operand_types;  // As in "f16.f16".
  int rows = 16;              // Of an mma.
};

// A matrix in shared memory, whose lines are swizzled in groups of eight.
struct Matrix {
  Expr start;
  int offset;  // From there, in bytes.
  int line_bytes;
  int box_bytes;
  bool is_depth_major;
};

// Of 8 columns.
Expr mma(const Shape& shape, const Expr& sums, const Expr& rows, const Expr& columns);
// 64 rows, which are four registers or a matrix. It overwrites the sums where `adds` is 0.
Expr wgmma(const Shape& shape, const Expr& sums, const std::variant<Expr, Matrix>& rows, const Matrix& columns,
           const Expr& adds);
Stmt begin_wgmmas();
Stmt commit_wgmmas();
Stmt await_wgmmas(int pending);

}  // namespace tilewright::tensorize::isa
