#include "compiler/gradient/factors.h"

#include <algorithm>

#include "compiler/gradient/masked.h"

namespace tilewright::gradient {

using ir::Expr;
using ir::Op;

Factors Factors::of(const Expr& product, const Opener& open) {
  int splits_left = 24;  // Shared subexpressions would make an unlimited walk exponential.
  Factors found;
  const auto collect = [&](const auto& self, const Expr& expr) -> void {
    const std::vector<Expr>& operands = expr->operands;
    if (is_literal(expr, 1)) return;
    if (splits_left-- <= 0) return found.multipliers.push_back(expr);
    if (expr->op == Op::Mul) {
      self(self, operands[0]);
      self(self, operands[1]);
    } else if (expr->op == Op::Div) {
      self(self, operands[0]);
      found.divisors.push_back(operands[1]);
    } else if (expr->op == Op::Where && (is_literal(operands[1], 0) || is_literal(operands[2], 0))) {
      const bool is_first = is_literal(operands[2], 0);
      found.masks.push_back(is_first ? operands[0] : ir::unary(Op::Not, operands[0]));
      self(self, operands[is_first ? 1 : 2]);
    } else if (const Expr opened = open ? open(expr) : nullptr) {
      self(self, opened);
    } else {
      found.multipliers.push_back(expr);
    }
  };
  collect(collect, product);
  return found;
}

Factors Factors::extract(const ir::Predicate& matches) {
  Factors taken;
  for (const auto list : {&Factors::multipliers, &Factors::divisors, &Factors::masks}) {
    std::ranges::copy_if(this->*list, std::back_inserter(taken.*list), matches);
    std::erase_if(this->*list, matches);
  }
  return taken;
}

Expr Factors::applied_to(Expr value) const {
  for (const Expr& multiplier : multipliers) value = value ? mul(value, multiplier) : multiplier;
  for (const Expr& divisor : divisors) value = divide(value, divisor);
  return only_if_all(masks, value);
}

}  // namespace tilewright::gradient
