// The small kernels of a model's step.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

// Operators that call others.
const std::vector<Case>& call_cases();
// Each has a fused layout, for its scatters.
const std::vector<Case>& scatter_cases();
// Products that read what other launches compute.
const std::vector<Case>& operand_cases();

}  // namespace tilewright::test_support
