// Operators on the narrow types, on bits and on random numbers.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

const std::vector<Case>& type_cases();
const std::vector<Case>& fp8_cases();
// Each is one launch on a GPU.
const std::vector<Case>& quantising_cases();

}  // namespace tilewright::test_support
