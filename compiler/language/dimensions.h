// Matches the dimensions that a callee declares with those of its arguments.
#pragma once

#include <vector>

#include "compiler/ir/expr.h"

namespace tilewright::language {

struct DimensionPair {
  ir::Expr declared;  // In the callee's sizes.
  ir::Expr given;     // In the caller's.
};

// Fills in those of the callee's `sizes` that are null, as far as the pairs fix them.
void solve_sizes(const std::vector<DimensionPair>& pairs, std::vector<ir::Expr>& sizes);

// Whether two of the caller's dimensions are different numbers, or different sums and products of its sizes.
bool plainly_differ(const ir::Expr& a, const ir::Expr& b, size_t size_count);

}  // namespace tilewright::language
