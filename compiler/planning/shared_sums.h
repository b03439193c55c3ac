// The gradient of a norm sums the same elements many times over, each time with other factors.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// Sums that differ only by factors which are constant along them are found once, and so is the inner part of a longer
// sum that another one equals. A sum of the deviations from a mean is not found at all.
void share_sums(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
