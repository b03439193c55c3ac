// Reassociates sums that hold several matrix products, so that each product is a sum of its own.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// `sum[r](a * b + c * d)` becomes two sums, and `sum[r, j](a[i, r] * b[r, j] * c[j, l])` one within the other, in the
// order that takes the fewest terms.
void regroup_sums(const Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
