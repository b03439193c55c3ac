// Records in the workspace, by which a block hands 64 bits to later blocks of the same launch.
#pragma once

#include "compiler/lowering/statements.h"
#include "compiler/lowering/symbols.h"

namespace tilewright::lowering {

// A record starts with this word while it waits for its last reader, and with one more for each other reader. No other
// data has these bits, in practice, so the workspace needs no clearing before a launch.
inline constexpr const char* kReadyMark = "0x7FF5A3C9E1B7D24F";

// `tensor` has 64-bit elements, and a last axis of two, which `coordinates` leave out.
Expr record_address(Symbols& symbols, int tensor, std::vector<Expr> coordinates);
// Exactly so many `readers` must take it, or its mark outlives the launch. Gives 0.
Expr post_record(const Expr& guard, const Expr& address, const Expr& word, const Expr& readers);
// Waits for a record with at most so many readers, and gives its word; `otherwise` where the guard fails.
Expr take_record(const Expr& guard, const Expr& address, const Expr& otherwise, const Expr& most_readers);

}  // namespace tilewright::lowering
