#include "compiler/planning/factors.h"

#include <algorithm>
#include <cmath>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Shared subexpressions would make a longer list exponential.
constexpr size_t kMostFactors = 32;

Expr constant(double value) { return ir::real(static_cast<float>(value), ElementType::F32); }
bool is_constant(const Expr& expr) { return expr->op == Op::Real; }
bool is_scaled(const Expr& expr) { return expr->op == Op::Mul && is_constant(expr->operands[1]); }

void add_factors(const Expr& expr, std::vector<Expr>& factors, size_t depth) {
  const bool splits = depth + factors.size() < kMostFactors;
  const std::vector<Expr>& operands = expr->operands;
  if (splits && (expr->op == Op::Mul || expr->op == Op::Neg || (expr->op == Op::Div && !is_number(operands[0], 1)))) {
    add_factors(operands[0], factors, depth + 1);
    if (expr->op == Op::Mul) return add_factors(operands[1], factors, depth + 1);
    factors.push_back(expr->op == Op::Neg ? constant(-1) : constant(1) / operands[1]);
  } else {
    factors.push_back(expr);
  }
}

std::optional<double> value_of(const Expr& expr) {
  const std::vector<Expr>& operands = expr->operands;
  if (expr->op == Op::Cast && expr->cast_type == ElementType::F32 && operands[0]->op == Op::Integer)
    return static_cast<double>(operands[0]->integer);
  if (operands.empty() || !std::ranges::all_of(operands, is_constant)) return std::nullopt;
  const double a = operands.front()->real;
  const double b = operands.back()->real;
  switch (expr->op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Pow: return std::pow(a, b);
    case Op::Neg: return -a;
    case Op::Exp: return std::exp(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Log2: return std::log2(a);
    case Op::Log: return std::log(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    default: return std::nullopt;
  }
}

// Null where the factor would leave the normal numbers.
Expr scaled(const Expr& value, double factor) {
  if (is_scaled(value)) return scaled(value->operands[0], factor * value->operands[1]->real);
  return std::isnormal(static_cast<float>(factor)) ? value * constant(factor) : nullptr;
}

Expr with_constant_outside(const Expr& expr) {
  if (expr->op == Op::Neg) return scaled(expr->operands[0], -1);
  if (expr->op == Op::Exp2) return with_constant_outside(ir::binary(Op::Pow, constant(2), expr->operands[0]));
  if (expr->operands.size() != 2) return nullptr;
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands[1];
  if (expr->op == Op::Add && (is_number(a, 0) || is_number(b, 0))) return is_number(a, 0) ? b : a;
  if (expr->op == Op::Mul && is_constant(a)) return scaled(b, a->real);
  if (expr->op == Op::Pow && is_constant(a) && a->real > 0) {
    const Expr exponent = scaled(b, std::log(a->real));
    return exponent ? ir::unary(Op::Exp, exponent) : nullptr;
  }
  if ((expr->op != Op::Mul && expr->op != Op::Div) || !is_constant(b)) return nullptr;
  return scaled(a, expr->op == Op::Mul ? b->real : 1 / b->real);
}

}  // namespace

std::vector<Expr> factors_of(const Expr& expr) {
  std::vector<Expr> factors;
  add_factors(expr, factors, 0);
  return factors;
}

Expr product_of(const std::vector<Expr>& factors, const ir::Predicate& matches) {
  Expr product = constant(1);
  for (const Expr& factor : factors) {
    if (matches(factor)) product = product * factor;
  }
  return product;
}

Expr with_constants_folded(const Expr& root) {
  return ir::rewrite(root, [](const Expr& node) {
    Expr expr = folded(node);
    if (expr->type != ElementType::F32) return expr;
    if (const auto value = value_of(expr)) return std::isnan(*value) ? expr : constant(*value);
    const Expr simpler = with_constant_outside(expr);
    return simpler ? simpler : expr;
  });
}

Expr Scaled::with_core(const Expr& other) const { return other * constant(rate); }

Scaled as_scaled(const Expr& expr) {
  const double factor = is_scaled(expr) ? expr->operands[1]->real : 0;
  if (!std::isnormal(factor)) return {expr};
  return {factor > 0 ? expr->operands[0] : expr->operands[0] * constant(-1), std::abs(factor)};
}

}  // namespace tilewright::planning
