// Products whose weights data chooses. Each has a grouped layout, and its `configs` are of that.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

const std::vector<Case>& group_cases();

}  // namespace tilewright::test_support
