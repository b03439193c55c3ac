// Scans and recurrences in one pass, and long rows whose statistics take one.
#pragma once

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

// On a GPU each is one chain, and all of its `configs` are of the family `chain`.
const std::vector<Case>& chain_cases();
// The gradient of a recurrence on any earlier element.
const Case& relay_case();
// Their `configs` and `host_configs` are of the online families.
const std::vector<Case>& long_row_cases();

// Each has a fused layout, in which sums down columns join reductions along rows.
const std::vector<Case>& column_sum_cases();

}  // namespace tilewright::test_support
