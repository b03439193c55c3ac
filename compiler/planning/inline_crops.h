#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// A `let` with a reduction, of which one definition reads a slice and nothing else reads anything, is computed there.
// A causal convolution and the gradient of a padded one are such.
void inline_crops(const Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
