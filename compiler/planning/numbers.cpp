#include "compiler/planning/numbers.h"

#include <algorithm>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/reference/rounding.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

Expr converted(const ir::Node& cast, const Expr& source) {
  const ElementType to = cast.cast_type;
  if (is_float(to)) return ir::real(reference::round_to(to, *number_of(source)), cast.type);
  return ir::number(
      source->op == Op::Real ? reference::truncate(to, source->real) : reference::saturate(to, source->integer),
      cast.type);
}

Expr of_floats(const Expr& expr, double a, double b) {
  const auto rounded = [&](double value) { return ir::real(reference::round_to(expr->type, value), expr->type); };
  switch (expr->op) {
    case Op::Add: return rounded(a + b);
    case Op::Sub: return rounded(a - b);
    case Op::Mul: return rounded(a * b);
    case Op::Div: return rounded(a / b);
    case Op::Pow: return rounded(std::pow(a, b));
    case Op::Exp2: return rounded(std::exp2(a));
    case Op::Neg: return rounded(-a);
    case Op::Abs: return rounded(std::abs(a));
    case Op::Floor: return rounded(std::floor(a));
    case Op::Less: return ir::boolean(a < b);
    case Op::LessEqual: return ir::boolean(a <= b);
    case Op::Equal: return ir::boolean(a == b);
    case Op::NotEqual: return ir::boolean(a != b);
    default: return expr;
  }
}

}  // namespace

std::optional<double> number_of(const Expr& expr) {
  if (expr->op == Op::Integer) return static_cast<double>(expr->integer);
  return expr->op == Op::Real ? std::optional(expr->real) : std::nullopt;
}

Expr computed(const Expr& expr) {
  const std::vector<Expr>& operands = expr->operands;
  const auto is_known = [](const Expr& operand) { return number_of(operand).has_value(); };
  if (operands.empty() || expr->op == Op::Read || !std::ranges::all_of(operands, is_known)) return folded(expr);
  if (expr->op == Op::Cast) return converted(*expr, operands[0]);
  if (operands[0]->op == Op::Real) return of_floats(expr, operands[0]->real, *number_of(operands.back()));
  if (expr->op == Op::Abs) return greatest(operands[0], ir::integer(0) - operands[0]);
  return folded(expr);
}

}  // namespace tilewright::planning
