// The thresholds that the passes share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilewright::planning {

// Of a temporary that a pass could do without.
inline constexpr double kMaxStoredElements = 0x1p28;
// From this length on, a reduction may be worth a launch of its own.
inline constexpr int64_t kLongReduction = 32;

// How much goes into one kernel. Past these a value is stored, which keeps the time to compile linear in an operator's
// length.
inline constexpr size_t kMaxInlinedNodes = 400;
inline constexpr size_t kMaxFusedNodes = 1000;
inline constexpr size_t kMaxFusedStatements = 24;
// A reduction that uses another repeats the work that led up to that one, so a chain's code grows as its square.
inline constexpr int kMaxChainedReductions = 6;

}  // namespace tilewright::planning
