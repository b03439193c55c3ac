// How large an operator or a model may be; compiler/one_plan.h tells the two apart. The passes over expressions
// recurse, so these also bound their stacks.
#pragma once

#include <cstddef>

namespace tilewright::language {

inline constexpr size_t kMaxSourceBytes = 16 << 20;
inline constexpr size_t kMaxNameLength = 128;
inline constexpr int kMaxNesting = 100;  // Brackets inside brackets.
inline constexpr int kMaxDepth = 500;    // Operations inside operations; `a + b + c` is two deep.
inline constexpr size_t kMaxTypeParameters = 64;
inline constexpr size_t kMaxParameters = 16384;
inline constexpr size_t kMaxSizes = 32;
inline constexpr size_t kMaxStatements = 16384;  // Also with those of the operators that are called.
inline constexpr size_t kMaxNestedIndices = 32;
inline constexpr size_t kMaxFiles = 256;  // That one file imports, directly or not.
inline constexpr size_t kMaxNestedCalls = 32;
inline constexpr size_t kMaxExpansionSteps = 1'000'000;  // Operations in the bodies of all of an operator's calls.
inline constexpr size_t kMaxExpandedNodes = 100'000;     // Of one expression, with all that it names written out.

}  // namespace tilewright::language
