// Shapes and sizes in the operator language's notation, for people.
#pragma once

#include <span>
#include <string>

#include "runtime/plan/plan.h"

namespace tilewright::plan {

// `m, k / 128`
std::string describe_shape(const Parameter& parameter, const Signature& signature);
// `x: f16[m, k]`
std::string describe(const Parameter& parameter, const Signature& signature);
// `m=1,k=64`, leaving out negative entries.
std::string describe_sizes(std::span<const int64_t> sizes, const Signature& signature);
// `[1, 64]`
std::string describe_extents(std::span<const int64_t> extents);

}  // namespace tilewright::plan
