// What follows from a reduction alone, such as a norm's `rsqrt(sum / n + eps)`, is inlined like any pointwise value. A
// later launch would then work it out again for each element that it is broadcast to.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// Whether an expression has a division, a root or the like.
bool is_slow_to_repeat(const ir::Expr& root);

// On a GPU, gives such a value a statement of its own where a large statement needs another one for each element of a
// vector. It then joins the reduction's launch, and is stored only if its reader does not.
void finish_statistics(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
