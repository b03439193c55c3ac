// Where the value of a sum matters.
#pragma once

#include "compiler/planning/masks.h"
#include "compiler/planning/sweep.h"

namespace tilewright::planning {

// For each statement, by the index of a sum: the conditions on data under which a `where` takes its value, there or
// through `let`s. Elsewhere any value will do, so those `let`s become new temporaries.
std::vector<std::map<int, Masks>> wanted_sums(Program& program, ir::Statements& statements, const Totals& totals);

}  // namespace tilewright::planning
