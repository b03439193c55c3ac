// Operators with ranked reductions that between them reach every way of computing one.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

const std::vector<Case>& ranking_cases();

}  // namespace tilewright::test_support
