#include "compiler/planning/algebra.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/integers.h"
#include "compiler/ir/walk.h"
#include "compiler/planning/linear.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

Expr folded_binary(const Expr& expr, const Expr& a, const Expr& b) {
  if (a->op == Op::Integer && b->op == Op::Integer) {
    return ir::number(ir::compute(expr->op, a->integer, b->integer), expr->type);
  }
  const bool exact = !is_float(expr->type);
  switch (expr->op) {
    case Op::Add: return exact && is_number(a, 0) ? b : exact && is_number(b, 0) ? a : expr;
    case Op::Sub: return exact && is_number(b, 0) ? a : expr;
    case Op::Mul:
      if (is_number(a, 1) || (exact && is_number(b, 0))) return b;
      return is_number(b, 1) || (exact && is_number(a, 0)) ? a : expr;
    case Op::Div: return is_number(b, 1) ? a : expr;
    case Op::Mod: return exact && is_number(b, 1) ? ir::integer(0) : expr;
    case Op::And: return is_number(a, 1) || is_number(b, 0) ? b : is_number(b, 1) || is_number(a, 0) ? a : expr;
    case Op::Or: return is_number(a, 0) || is_number(b, 1) ? b : is_number(b, 0) || is_number(a, 1) ? a : expr;
    default: return expr;
  }
}

// Shifts and masks of indices become the divisions that the proofs know. Those of data stay as they are.
Expr folded_bits(const Expr& expr, const Expr& a, const Expr& b) {
  if (a->op == Op::Integer && b->op == Op::Integer) return folded_binary(expr, a, b);
  const bool shifts = expr->op == Op::ShiftLeft || expr->op == Op::ShiftRight;
  if (a->op == Op::Integer && !shifts) return folded_bits(ir::binary(expr->op, b, a), b, a);
  const int64_t constant = constant_of(b).value_or(-1);
  if (constant == 0) return expr->op == Op::BitAnd ? b : a;
  if (constant < 0 || ir::any_node(a, [](const Expr& part) { return part->op == Op::Read; })) return expr;
  if (shifts && constant < 31) return expr->op == Op::ShiftLeft ? a * (1 << constant) : a / (1 << constant);
  const bool takes_low_bits = expr->op == Op::BitAnd && constant < INT32_MAX && (constant & (constant + 1)) == 0;
  return takes_low_bits ? a % (constant + 1) : expr;
}

}  // namespace

Expr folded(const Expr& expr) {
  const auto& operands = expr->operands;
  if (expr->op == Op::Where && operands[0]->op == Op::Integer) return operands[operands[0]->integer != 0 ? 1 : 2];
  if (expr->op == Op::Where && ir::equal(operands[1], operands[2])) return operands[1];
  if (expr->op == Op::Not && operands[0]->op == Op::Integer) return ir::boolean(operands[0]->integer == 0);
  if (expr->op == Op::Neg && operands[0]->op == Op::Integer) return ir::integer(0) - operands[0];
  if (expr->op == Op::Abs && constant_of(operands[0]) >= 0) return operands[0];
  // A sum over a group of one would hide the sum within it.
  if (expr->op == Op::Sum && is_number(expr->extent(), 1) && has_reduction(expr->term()))
    return ir::rewrite(ir::substitute(expr->term(), {{expr->id, ir::integer(0)}}), folded);
  // `prod[c < a](16)` is a shift, and needs no table.
  const int64_t base =
      expr->op == Op::Product && expr->type == ElementType::I64 ? constant_of(expr->term()).value_or(0) : 0;
  if (base > 0 && std::has_single_bit<uint64_t>(base)) {
    const Expr count = least(greatest(expr->extent(), ir::integer(0)), ir::integer(64));
    return folded(ir::binary(Op::ShiftLeft, ir::integer(1), count * std::countr_zero<uint64_t>(base)));
  }
  if (expr->op >= Op::Add && expr->op <= Op::Or) return folded_binary(expr, operands[0], operands[1]);
  return ir::is_bitwise(expr->op) ? folded_bits(expr, operands[0], operands[1]) : expr;
}

Expr less(const Expr& a, const Expr& b) { return folded(ir::binary(Op::Less, a, b)); }
Expr equals(const Expr& a, const Expr& b) { return folded(ir::binary(Op::Equal, a, b)); }
Expr both(const Expr& a, const Expr& b) { return folded(ir::binary(Op::And, a, b)); }
Expr choose(const Expr& condition, const Expr& a, const Expr& b) { return folded(ir::where(condition, a, b)); }
Expr least(const Expr& a, const Expr& b) { return folded(ir::binary(Op::Min, a, b)); }
Expr greatest(const Expr& a, const Expr& b) { return folded(ir::binary(Op::Max, a, b)); }
Expr ceil_div(const Expr& a, int64_t b) { return (a + (b - 1)) / b; }

Expr product(const std::vector<Expr>& factors) {
  if (factors.empty()) return ir::integer(1);
  Expr result = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) result = result * factors[i];
  return result;
}

Expr in_range(const std::vector<Expr>& indices, const std::vector<Expr>& shape) {
  Expr inside = ir::boolean(true);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    inside = both(inside, both(less(ir::integer(-1), indices[axis]), less(indices[axis], shape[axis])));
  }
  return inside;
}

Expr flatten(const std::vector<Expr>& indices, const std::vector<Expr>& shape) {
  Expr position = ir::integer(0);
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + indices[axis];
  return position;
}

std::vector<Expr> unflatten(Expr position, const std::vector<Expr>& shape) {
  std::vector<Expr> indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = axis == 0 ? position : position % shape[axis];
    position = position / shape[axis];
  }
  return indices;
}

std::optional<int64_t> constant_of(const Expr& expr) {
  return expr->op == Op::Integer ? std::optional(expr->integer) : std::nullopt;
}

bool is_number(const Expr& expr, double value) {
  return (expr->op == Op::Integer && static_cast<double>(expr->integer) == value) ||
         (expr->op == Op::Real && expr->real == value);
}

bool same_value(const Expr& a, const Expr& b) {
  if (ir::equal(a, b)) return true;
  Linear difference(a);
  difference.add(b, -1);
  return difference.parts.empty() && difference.constant == 0;
}

bool same_values(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return std::ranges::equal(a, b, same_value);
}

std::optional<int64_t> slope(const Expr& expr, int index) {
  if (!ir::uses_index(expr, index)) return 0;
  int64_t growth = 0;
  for (const auto& [part, factor] : Linear(expr).parts) {
    if (is_index(part, index)) {
      growth = factor;
    } else if (ir::uses_index(part, index)) {
      return std::nullopt;
    }
  }
  return growth;
}

}  // namespace tilewright::planning

namespace tilewright::ir {

Expr operator+(const Expr& a, const Expr& b) { return planning::folded(binary(Op::Add, a, b)); }
Expr operator-(const Expr& a, const Expr& b) { return planning::folded(binary(Op::Sub, a, b)); }
Expr operator*(const Expr& a, const Expr& b) { return planning::folded(binary(Op::Mul, a, b)); }
Expr operator/(const Expr& a, const Expr& b) { return planning::folded(binary(Op::Div, a, b)); }
Expr operator%(const Expr& a, const Expr& b) { return planning::folded(binary(Op::Mod, a, b)); }

}  // namespace tilewright::ir
