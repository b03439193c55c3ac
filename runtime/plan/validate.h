// Checks every index and count in a signature or a plan once, so that a launch need not.
#pragma once

#include "runtime/plan/plan.h"

namespace tilewright::plan {

// A launch keeps its working data on the stack, hence these limits.
inline constexpr int kMaxParameters = 128;
inline constexpr int kMaxSizes = 128;
inline constexpr int kMaxArguments = 512;  // Of one launch.
inline constexpr int kMaxTensorMaps = 16;  // Likewise.
inline constexpr int kMaxTensorMapRank = 5;

// These throw runtime::Error.
void validate(const Signature& signature);
void validate(const Plan& plan, const Signature& signature);

}  // namespace tilewright::plan
