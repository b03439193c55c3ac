// How much goes into one kernel. Past these a value is stored, which keeps the time to compile linear in an operator's
// length.
#pragma once

#include <cstddef>

namespace tilewright::planning {

inline constexpr size_t kMaxInlinedNodes = 400;
inline constexpr size_t kMaxFusedNodes = 1000;
inline constexpr size_t kMaxFusedStatements = 24;
// A reduction that uses another repeats the work that led up to that one, so a chain's code grows as its square.
inline constexpr int kMaxChainedReductions = 6;

}  // namespace tilewright::planning
