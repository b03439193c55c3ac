// Sums with guards, groups and varying bounds, and scatters that are sums.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

// Each becomes definitions without an equation in any sum.
const std::vector<Case>& solved_cases();
// Each has a product on tensor cores, which its `configs` choose.
const std::vector<Case>& disguised_products();
// Their `configs` unroll whole windows, or join odd rows.
const std::vector<Case>& window_cases();

}  // namespace tilewright::test_support
