// How much a definition computes.
#pragma once

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

// The most evaluations of the innermost term of `value`, over `loops`.
double work_of(Bounds bounds, const std::vector<ir::Loop>& loops, const ir::Expr& value);

}  // namespace tilewright::planning
