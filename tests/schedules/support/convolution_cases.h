// Products over several indices, whose operands are windows, gathered or computed. Their `configs` reach each route.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

const std::vector<Case>& convolution_cases();

}  // namespace tilewright::test_support
