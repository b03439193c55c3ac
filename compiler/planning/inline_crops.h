#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// A `let` with a reduction, of which one definition reads one or two slices, or all with its rows parted, and nothing
// else reads anything, is computed there.
// A causal convolution is such, and so are the halves of a gated projection.
void inline_crops(
    const Program& program, ir::Statements& statements,
    const std::function<bool(int let)>& may_inline = [](int) { return true; });

}  // namespace tilewright::planning
