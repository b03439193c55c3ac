// Integer expressions as sums of multiples of their parts, in wrapping arithmetic.
#pragma once

#include <utility>
#include <vector>

#include "compiler/ir/expr.h"

namespace tilewright::planning {

struct Linear {
  Linear() = default;
  explicit Linear(const ir::Expr& expr) { add(expr, 1); }

  void add(const ir::Expr& expr, int64_t factor, int depth = 0);
  // The greatest common divisor of the parts' factors; 0 where there are none.
  int64_t common_factor() const;
  // Equal sums give equal expressions.
  ir::Expr expr() const;

  std::vector<std::pair<ir::Expr, int64_t>> parts;  // No factor is 0.
  int64_t constant = 0;
};

}  // namespace tilewright::planning
