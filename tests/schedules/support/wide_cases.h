// Products in f32, TF32 and f64.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

// Each case's first configuration suits sm_80 as well.
const std::vector<Case>& wide_cases();

}  // namespace tilewright::test_support
