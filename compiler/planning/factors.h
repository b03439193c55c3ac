// Float expressions as products. These reassociate, as the language's precision rules allow.
#pragma once

#include <vector>

#include "compiler/ir/walk.h"

namespace tilewright::planning {

// Through products, quotients and negations. A divisor becomes its reciprocal.
std::vector<ir::Expr> factors_of(const ir::Expr& expr);
// The product of the `f32` factors that match, or 1.
ir::Expr product_of(const std::vector<ir::Expr>& factors, const ir::Predicate& matches);

// `root` with its `f32` constants worked out. Each chain of constant factors and divisors becomes `value * constant`.
ir::Expr with_constants_folded(const ir::Expr& root);

// `core * rate`, with a positive rate.
struct Scaled {
  ir::Expr core;
  double rate = 1;

  ir::Expr with_core(const ir::Expr& other) const;
};

// Of an expression whose constants are folded.
Scaled as_scaled(const ir::Expr& expr);

}  // namespace tilewright::planning
