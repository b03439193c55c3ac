#include "compiler/gradient/derivatives.h"

#include <numbers>

#include "compiler/error.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

Expr negated(const Expr& value) { return value->op == Op::Neg ? value->operands[0] : ir::unary(Op::Neg, value); }

Expr constant_like(const Expr& like, double value) {
  return ir::real(like->type == ElementType::F32 ? static_cast<float>(value) : value, like->type);
}

// Where the base or the exponent is zero, as in PyTorch.
Expr power_adjoint(const Expr& power, size_t operand, const Expr& adjoint) {
  const Expr& base = power->operands[0];
  const Expr& exponent = power->operands[1];
  const Expr zero = constant_like(power, 0);
  if (operand == 1) return ir::where(same(base, zero), zero, mul(adjoint, mul(power, ir::unary(Op::Log, base))));
  const bool is_literal = exponent->op == Op::Real;
  const Expr lowered = is_literal ? constant_like(power, exponent->real - 1) : sub(exponent, constant_like(power, 1));
  const Expr slope = mul(exponent, is_literal && lowered->real == 1 ? base : ir::binary(Op::Pow, base, lowered));
  if (is_literal) return exponent->real == 0 ? zero : mul(adjoint, slope);
  return ir::where(same(exponent, zero), zero, mul(adjoint, slope));
}

// The product of the other factors, without dividing by a zero.
Expr factor_adjoint(Builder& builder, const Expr& product, const Expr& adjoint, const Context& context) {
  const auto over_factors = [&](const char* name, Op op, const Expr& term) {
    return builder.name_value(name, ir::reduce(op, product->id, product->extent(), term), context);
  };
  const Expr is_zero = same(product->term(), constant_like(product, 0));
  const Expr nonzero = ir::where(is_zero, constant_like(product, 1), product->term());
  const Expr zero_count = ir::cast(ElementType::I64, is_zero);
  const Expr others = divide(over_factors("nonzero_product", Op::Product, nonzero), nonzero);
  return only_if(same(over_factors("zeros", Op::Sum, zero_count), zero_count), mul(adjoint, others));
}

Expr share_of(const Expr& expr, const Expr& value, size_t operand, const Expr& adjoint) {
  const Expr& x = expr->operands[operand];
  const Expr& other = expr->operands[expr->operands.size() == 2 ? 1 - operand : 0];
  const auto constant = [&](double value) { return constant_like(expr, value); };
  const bool is_first = operand == 0;
  switch (expr->op) {
    case Op::Cast: return ir::cast(x->type, adjoint);
    case Op::Tf32:
    case Op::Add:
    case Op::Where: return adjoint;
    case Op::Sub: return is_first ? adjoint : negated(adjoint);
    case Op::Neg: return negated(adjoint);
    case Op::Mul: return mul(adjoint, other);
    case Op::Div: return is_first ? divide(adjoint, other) : negated(mul(adjoint, divide(value, x)));
    case Op::Mod: return is_first ? adjoint : negated(mul(adjoint, ir::unary(Op::Floor, divide(other, x))));
    case Op::Min:
    case Op::Max: {
      const Expr loses = expr->op == Op::Max ? less(x, other) : less(other, x);
      return ir::where(loses, constant(0), ir::where(same(x, other), mul(adjoint, constant(0.5)), adjoint));
    }
    case Op::Pow: return power_adjoint(expr, operand, adjoint);
    case Op::Abs: return ir::where(less(x, constant(0)), negated(adjoint), only_if(less(constant(0), x), adjoint));
    case Op::Round:
    case Op::Floor: return constant(0);
    case Op::Exp2: return mul(adjoint, mul(expr, constant(std::numbers::ln2)));
    case Op::Log2: return divide(adjoint, mul(x, constant(std::numbers::ln2)));
    case Op::Log1p: return divide(adjoint, ir::binary(Op::Add, x, constant(1)));
    case Op::Expm1: return mul(adjoint, ir::unary(Op::Exp, x));
    case Op::Exp: return mul(adjoint, expr);
    case Op::Log: return divide(adjoint, x);
    case Op::Sqrt: return divide(adjoint, mul(constant(2), expr));
    case Op::Rsqrt: return mul(adjoint, mul(constant(-0.5), mul(expr, mul(expr, expr))));
    case Op::Sin: return mul(adjoint, ir::unary(Op::Cos, x));
    case Op::Cos: return negated(mul(adjoint, ir::unary(Op::Sin, x)));
    case Op::Tanh: return mul(adjoint, sub(constant(1), mul(expr, expr)));
    case Op::Sigmoid: return mul(adjoint, mul(expr, sub(constant(1), expr)));
    case Op::Erf:
      return mul(adjoint, mul(constant(2 * std::numbers::inv_sqrtpi), ir::unary(Op::Exp, negated(mul(x, x)))));
    default: throw InternalError("an operation has no derivative");
  }
}

}  // namespace

Masked operand_adjoint(const Expr& expr, const Expr& value, size_t operand, const Masked& adjoint) {
  const Op op = expr->op;
  const bool keeps_zeros = op == Op::Cast || op == Op::Add || op == Op::Sub || op == Op::Neg || op == Op::Where;
  Masked share = keeps_zeros ? adjoint : adjoint.sealed();
  share.value = share_of(expr, value, operand, share.value);
  if (op != Op::Where) return share;
  return share.with_mask(operand == 1 ? expr->operands[0] : ir::unary(Op::Not, expr->operands[0]));
}

Masked term_adjoint(Builder& builder, const Expr& reduction, const Masked& adjoint, const Context& context) {
  if (reduction->op == Op::Sum) return adjoint;
  Masked share = adjoint.sealed();
  if (reduction->op == Op::Product) return {factor_adjoint(builder, reduction, share.value, context), share.masks};
  // Comparing a term with the extremum would not do: computed again, it may differ in its last bit.
  const Op search = reduction->op == Op::MaxOver ? Op::ArgMax : Op::ArgMin;
  const Expr winner = ir::reduce(search, reduction->id, reduction->extent(), reduction->term());
  share.value = only_if(same(ir::index(reduction->id), builder.name_value("winner", winner, context)), share.value);
  return share;
}

}  // namespace tilewright::gradient
