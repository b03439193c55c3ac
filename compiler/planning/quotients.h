// Arithmetic on indices that are divided by constants.
#pragma once

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

// `root` with the terms of its integer sums collected, and whole multiples taken out of its quotients and remainders:
// with 0 <= r < 2, `(2 * q + r - 2 * t) / 2` is `q - t`. Then as `Bounds::simplify`.
ir::Expr with_plain_indices(const ir::Expr& root, Bounds& bounds);

// The divisor of an integer quotient or remainder, if it is a constant over 1. Else 0.
int64_t divisor_of(const ir::Expr& expr);

}  // namespace tilewright::planning
