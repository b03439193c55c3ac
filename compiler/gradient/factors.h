// A product taken apart.
#pragma once

#include <functional>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

struct Factors {
  std::vector<ir::Expr> multipliers;
  std::vector<ir::Expr> divisors;
  std::vector<ir::Expr> masks;  // The product is zero unless all of them hold.

  // Gives an equal expression to take apart instead of a multiplier, or null.
  using Opener = std::function<ir::Expr(const ir::Expr&)>;
  static Factors of(const ir::Expr& product, const Opener& open = {});

  // Moves out all that match.
  Factors extract(const ir::Predicate& matches);
  bool empty() const { return multipliers.empty() && divisors.empty() && masks.empty(); }
  // `value` times the product, or without `value` the product alone, which must have a multiplier.
  ir::Expr applied_to(ir::Expr value = nullptr) const;
};

}  // namespace tilewright::gradient
