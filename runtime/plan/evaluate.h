// The value of a formula in one call.
#pragma once

#include <span>
#include <vector>

#include "runtime/plan/operand.h"

namespace tilewright::plan {

// Needs to hold only what the formula reads: a shape's formula reads `sizes` alone.
struct Bindings {
  std::span<const int64_t> sizes;
  std::span<const Operand> operands;  // One for each of the signature's parameters.
  int64_t resident_clusters = 1;
  bool prefetch_const = false;
};

// Arithmetic wraps. Indices are not checked here: `validate` does that once.
int64_t evaluate(const Formula& formula, const Bindings& bindings);

// The first condition that does not hold, or null.
const Condition* first_broken(std::span<const Condition> conditions, const Bindings& bindings);

// A parameter's extent along `axis` in addressable units, as `Operand::shape` has it.
int64_t stored_extent(const Parameter& parameter, int axis, std::span<const int64_t> sizes);
std::vector<int64_t> stored_shape(const Parameter& parameter, std::span<const int64_t> sizes);

}  // namespace tilewright::plan
