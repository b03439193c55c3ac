// For the cost models.
#pragma once

#include "compiler/ir/expr.h"

namespace tilewright::schedules {

// Roughly what one node takes, without its operands.
inline double instructions_of(const ir::Expr& expr) {
  using ir::Op;
  if (expr->operands.empty() || (expr->type == ElementType::I64 && expr->op != Op::Read)) return 0;
  return expr->op == Op::Div || expr->op == Op::Pow || (expr->op >= Op::Exp && expr->op <= Op::Erf) ? 6 : 1;
}

}  // namespace tilewright::schedules
