// For the cost models.
#pragma once

#include "compiler/ir/expr.h"

namespace tilewright::schedules {

// Roughly what one node takes, without its operands.
inline double instructions_of(const ir::Expr& expr) {
  using ir::Op;
  if (expr->operands.empty() || (expr->type == ElementType::I64 && expr->op != Op::Read)) return 0;
  if (expr->op == Op::Random) return 40;
  return expr->op == Op::Div || expr->op == Op::Pow || (expr->op >= Op::Exp && expr->op <= Op::Expm1) ? 6 : 1;
}

// Roughly the length of one node's code, with its rare paths. On a CPU that is for eight lanes, each of which calls the
// math library by itself.
inline double code_length_of(const ir::Expr& expr, bool is_host) {
  using ir::Op;
  if (!is_float(expr->type) || expr->op < Op::Div || ir::is_reduction(expr->op)) return instructions_of(expr);
  switch (expr->op) {
    case Op::Sin:
    case Op::Cos: return 100;
    case Op::Pow: return expr->operands[1]->op == Op::Real && expr->operands[1]->real == 2 ? 1 : 100;
    case Op::Mod:
    case Op::Log:
    case Op::Log2:
    case Op::Log1p:
    case Op::Expm1:
    case Op::Erf:
    case Op::Tanh: return is_host ? 100 : 25;
    case Op::Exp:
    case Op::Exp2:
    case Op::Sigmoid: return is_host ? 25 : 6;
    default: return instructions_of(expr);
  }
}

}  // namespace tilewright::schedules
