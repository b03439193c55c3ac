// `1 / x < 0` is how a formula tells -0 from 0. It is exact, and needs no division.
#pragma once

#include "compiler/planning/algebra.h"

namespace tilewright::planning {

// That x; null for any other expression.
inline ir::Expr divisor_of_sign_test(const ir::Expr& expr) {
  if (expr->op != ir::Op::Less || !is_number(expr->operands[1], 0)) return nullptr;
  const ir::Expr& quotient = expr->operands[0];
  return quotient->op == ir::Op::Div && is_number(quotient->operands[0], 1) ? quotient->operands[1] : nullptr;
}

}  // namespace tilewright::planning
