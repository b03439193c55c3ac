// Adjoints that are known to be zero in places. The branch of a `where` that is not taken must contribute zero even
// where its derivative is NaN or infinite, so the zero is not multiplied on: its condition travels with the adjoint.
#pragma once

#include <vector>

#include "compiler/ir/expr.h"

namespace tilewright::gradient {

struct Masked {
  ir::Expr value;               // Meaningless where a mask fails.
  std::vector<ir::Expr> masks;  // The adjoint is zero unless all of them hold.
  bool has_holes = false;       // `value` has had other masks applied, and is zero where those failed.

  ir::Expr whole() const;
  Masked with_mask(const ir::Expr& condition) const;
  // The same without holes, ready to be multiplied.
  Masked sealed() const;
};

Masked sum_of(const Masked& a, const Masked& b);

// `value` where all of `conditions` hold, and else zero.
ir::Expr only_if_all(const std::vector<ir::Expr>& conditions, const ir::Expr& value);

}  // namespace tilewright::gradient
