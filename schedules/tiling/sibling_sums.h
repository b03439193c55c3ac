// Sums of one row that walk the same elements, as those of a norm's gradient do. They share one loop, so that each
// element is loaded once, and one meeting of the row's threads.
#pragma once

#include <vector>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

// Row reductions with one extent, none of which uses another.
using Siblings = std::vector<ir::Expr>;

// All of `row_reductions`. Most are alone.
std::vector<Siblings> sibling_sums(const planning::Program& program, const planning::Nest& nest);
// The group that has `reduction`, or else that alone.
Siblings siblings_of(const ir::Expr& reduction, const std::vector<Siblings>& groups);

// Their terms, in the index of the first.
std::vector<ir::Expr> terms_of(const Siblings& siblings);

}  // namespace tilewright::schedules
