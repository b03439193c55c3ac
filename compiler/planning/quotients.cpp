#include "compiler/planning/quotients.h"

#include <algorithm>
#include <numeric>

#include "compiler/planning/algebra.h"
#include "compiler/planning/linear.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// What stays within this has not wrapped.
constexpr Interval kUnwrapped{-(int64_t{1} << 60), int64_t{1} << 60};

Expr divided(Op op, const Expr& numerator, int64_t divisor, Bounds& bounds);

// `x - x % d` is `x / d * d`, which has a common factor. A remainder is written out so where that shortens the sum.
Linear without_cancelling_remainders(Linear sum, Bounds& bounds) {
  for (const auto& [part, factor] : Linear(sum).parts) {
    const int64_t divisor = part->op == Op::Mod ? divisor_of(part) : 0;
    if (divisor == 0 || !bounds.of(part->operands[0]).within(kUnwrapped)) continue;
    Linear other = sum;
    const Expr& whole = part->operands[0];
    other.add(whole - divided(Op::Div, whole, divisor, bounds) * divisor - part, factor);
    if (other.parts.size() < sum.parts.size()) sum = other;
  }
  return sum;
}

Expr divided(Op op, const Expr& numerator, int64_t divisor, Bounds& bounds) {
  const Linear sum(numerator);
  Linear whole;
  Linear rest;
  whole.constant = plan::floor_div(sum.constant, divisor);
  rest.constant = plan::floor_mod(sum.constant, divisor);
  for (const auto& [part, factor] : sum.parts)
    factor % divisor == 0 ? whole.add(part, factor / divisor) : rest.add(part, factor);
  const Interval range = bounds.of(rest.expr());
  if (!range.within(kUnwrapped) || !bounds.of(numerator).within(kUnwrapped))
    return ir::binary(op, numerator, ir::integer(divisor));
  if (const int64_t carry = plan::floor_div(range.min, divisor); carry == plan::floor_div(range.max, divisor)) {
    whole.constant += carry;
    rest.constant -= carry * divisor;
    return (op == Op::Div ? whole : rest).expr();
  }
  if (op == Op::Mod) return rest.expr() % divisor;
  const int64_t common = std::gcd(rest.common_factor(), divisor);
  for (auto& [part, factor] : rest.parts) factor /= common;
  rest.constant /= common;
  whole.add(rest.expr() / (divisor / common), 1);
  return whole.expr();
}

}  // namespace

int64_t divisor_of(const Expr& expr) {
  if ((expr->op != Op::Div && expr->op != Op::Mod) || expr->type != ElementType::I64) return 0;
  const int64_t divisor = constant_of(expr->operands[1]).value_or(0);
  return divisor > 1 && divisor <= plan::kMaxExtent ? divisor : 0;
}

Expr with_plain_indices(const Expr& root, Bounds& bounds) {
  return bounds.simplify(ir::rewrite(root, [&](const Expr& node) {
    Expr expr = folded(node);
    if (expr->type != ElementType::I64 || expr->free_indices.empty() || has_read(expr)) return expr;
    if (const int64_t divisor = divisor_of(expr)) return divided(expr->op, expr->operands[0], divisor, bounds);
    const bool is_sum = expr->op == Op::Add || expr->op == Op::Sub || expr->op == Op::Neg;
    return is_sum ? without_cancelling_remainders(Linear(expr), bounds).expr() : expr;
  }));
}

}  // namespace tilewright::planning
