#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

// Products whose weights are unpacked in registers. Each is one launch, and has configurations of its own.
const std::vector<Case>& unpacking_cases();

}  // namespace tilewright::test_support
