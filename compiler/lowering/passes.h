// The passes of our own, in the order in which `backend::lower` runs them.
#pragma once

#include "compiler/lowering/kernel.h"

namespace tilewright::lowering {

using Environment = std::map<std::string, hi::Function>;

// Bounds inference would trim a Func to where a select uses it, and then a thread's tile has no constant size.
void hide_selects(Environment& env);
Stmt reveal_selects(const Stmt& s);

// Applies Kernel::loop_extents, and unwraps what `over_domain` wrapped.
Stmt set_loop_extents(const Stmt& s, const Kernel& kernel);

// Turns the definitions that exist for their stores into statements, and drops the root's own storage.
Stmt extract_stores(const Stmt& s, const Kernel& kernel);

// Drops the dimensions of register Funcs that run over threads. The others start at zero, as unrolled loops do, so that
// their indices fold to constants: any other index puts its array in memory.
Stmt privatize_registers(const Stmt& s, const Environment& env);

// Takes the last iteration out of each long innermost loop, so that the others need no guards against overhang. A
// thread has few predicates, and the assembler frees them by waiting for one load before it starts the next.
Stmt peel_last_rounds(const Stmt& s);

// Turns reads and writes by coordinates into guarded loads and stores, as wide as their alignment allows.
Stmt flatten_accesses(const Stmt& s, Symbols& symbols, SharedMemory& shared);

// Replaces the grid's loops by the block's number, and sets `out.blocks`.
Stmt bind_grid(const Stmt& s, const Symbols& symbols, LoweredKernel& out);

// Replaces thread and cluster loops by the thread's position, and combines the collectives' results.
Stmt bind_threads(const Stmt& s, const Kernel& kernel, Symbols& symbols, LoweredKernel& out);

// Hints to the L2 cache for the first loads of `s`. That cache is coherent, so they may precede the wait for the
// previous kernel.
Stmt warm_cache(const Stmt& s, Symbols& symbols);

// `flatten_accesses` puts each group of stores in a producer node of this name.
inline constexpr const char* kStoresMarker = "stores";

bool is_cluster_loop(const hi::For* loop);

}  // namespace tilewright::lowering
