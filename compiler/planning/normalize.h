// Rewrites of an operator's statements that hold for every schedule.
#pragma once

#include "compiler/planning/bounds.h"
#include "compiler/planning/sweep.h"

namespace tilewright::planning {

// The statements of the program's source, with fixed sizes as constants, after the passes below.
// With `totals` they are made for sweeps: those are exposed, and nested reductions keep their own loops.
// `for_groups`, they are made for `group_products`.
ir::Statements normalize(Program& program, Totals* totals = nullptr, bool for_groups = false);

// Two threads must not write the halves of one byte, so a 4-bit target is computed in bytes and packed at the end.
void widen_packed_targets(Program& program, ir::Statements& statements);

// A `for` that only defines or sums becomes a definition. An output is zeroed before anything else needs it;
// `starts_at_zero` says where that was left to the `for` that writes it first.
void simplify_loops(Program& program, ir::Statements& statements);
bool starts_at_zero(const Program& program, const ir::Statements& statements, size_t position);

// Substitutes pointwise definitions into their readers, and drops the lets that nothing reads.
void inline_definitions(const Program& program, ir::Statements& statements);
void drop_unread_values(const Program& program, ir::Statements& statements);
// What a read of a definition's target gives, in range or out of it.
ir::Expr written_out(const Program& program, const ir::Statement& definition, const ir::Expr& read, Bounds& bounds);

// For sweeps and groups, a `for` that data ends becomes a definition, if it assigns what follows from a reduction. In
// `for a < b, i < length[a]: y[start[a] + i] = e`, each element of `y` looks for the last turn that writes it.
void gather_ragged_loops(Program& program, ir::Statements& statements);

// A sum that grows by a term from each element to the next, as `sum[r < j + 1](x[r])` does, becomes a recurrence.
void scan_running_sums(Program& program, ir::Statements& statements);

// Gives a statement of its own to each reduction that would be repeated, or that deserves its own threads.
void hoist_reductions(Program& program, ir::Statements& statements);

// Stores parts of a definition that is too long for one kernel.
void cut_long_definitions(Program& program, ir::Statements& statements);

// A definition that reads other elements of its own target goes through a temporary.
void buffer_in_place_definitions(Program& program, ir::Statements& statements);

// A large product that only feeds other products, too wide for a sweep, is computed a chunk at a time, and straight
// into their operands. It must follow the other passes: a definition may then fill only a slice. False if it found
// none.
bool chunk_products(Program& program, ir::Statements& statements, const Totals& totals);

}  // namespace tilewright::planning
