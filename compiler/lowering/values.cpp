#include "compiler/lowering/values.h"

#include <algorithm>
#include <cmath>

#include "compiler/error.h"
#include "compiler/ir/narrow_floats.h"
#include "compiler/ir/signature.h"
#include "compiler/lowering/bits.h"
#include "compiler/lowering/calls.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/rankings.h"
#include "compiler/planning/reciprocal_sign.h"

namespace tilewright::lowering {
namespace {

using Halide::cast;
using Halide::select;
using ir::Op;
using planning::Interval;

constexpr Interval kInt32{-INT32_MAX, INT32_MAX};
// Halide assumes that signed arithmetic never overflows, even after it has rearranged it.
constexpr Interval kSafeInt64{-(int64_t{1} << 61), int64_t{1} << 61};
constexpr int64_t kSmall = 1 << 28;

bool has_extremum(const ir::Operator& op) {
  return std::ranges::any_of(op.statements, [](const ir::Statement& statement) {
    return ir::any_node(statement.value, [](const ir::Expr& expr) {
      constexpr Op kExtrema[] = {Op::Max, Op::Min, Op::MaxOver, Op::MinOver};
      return is_float(expr->type) && std::ranges::count(kExtrema, expr->op) > 0;
    });
  });
}

// Whether `product + other` or `product - other` is one fused multiply-add. The expression alone decides, so it has the
// same bits wherever it is computed. A product is rounded first where `other` may have been computed from it, as a
// row's maximum is: the two must cancel exactly.
bool fuses(const planning::Program& program, Op op, const ir::Expr& product, const ir::Expr& other) {
  if (product->op != Op::Mul || program.target.is_host()) return false;
  const auto reads = [&](const ir::Expr& expr, const auto& is_wanted) {
    return expr->op == Op::Read && is_wanted(program.tensor(expr->id));
  };
  if (op == Op::Sub || other->op == Op::Neg) return other->op == Op::Real;
  const auto is_computed = [](const ir::Tensor& tensor) {
    return tensor.role == ir::Role::Let || tensor.role == ir::Role::Output;
  };
  const bool may_come_from_product = ir::any_node(other, [&](const ir::Expr& expr) {
    return ir::is_reduction(expr->op) || reads(expr, is_computed) || ir::equal(expr, product);
  });
  return !may_come_from_product || !has_extremum(program.source());
}

Expr apply(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Mod: return a % b;
    case Op::Min: return Halide::min(a, b);
    case Op::Max: return Halide::max(a, b);
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::And: return a && b;
    case Op::Or: return a || b;
    default: throw InternalError("not an integer operation of two operands");
  }
}

Expr wrapping(Op op, const Expr& a, const Expr& b) {
  return cast<int64_t>(apply(op, cast<uint64_t>(cast<int64_t>(a)), cast<uint64_t>(cast<int64_t>(b))));
}

// Halide's remainder is never negative; the language's takes the divisor's sign.
Expr floor_division(Op op, const Expr& a, const Expr& b) {
  const Expr divisor = select(b == -1, hi::make_one(b.type()), b);
  const Expr rest = a % divisor;
  const Expr adjusts = b < 0 && rest != 0;
  if (op == Op::Mod) return select(adjusts, wrapping(Op::Add, rest, b), rest);
  return select(b == -1, wrapping(Op::Sub, 0, a), wrapping(Op::Sub, a / divisor, cast<int>(adjusts)));
}

}  // namespace

Values::Values(Symbols& symbols, const planning::Nest& nest)
    : symbols_(&symbols),
      nest_(&nest),
      arithmetic_(symbols.program().target, planning::approximations_for(symbols.program(), nest)),
      bounds_(symbols.program()) {}

void Values::bind(const ir::Loop& loop, const Expr& value, int64_t overhang) {
  indices_[loop.index] = value;
  bounds_.bind(loop.index,
               {0, std::min<int64_t>(std::max<int64_t>(bounds_.most(loop.extent), 1) - 1 + overhang, INT32_MAX)});
}

Values Values::fresh() const {
  Values copy = *this;
  copy.known_.clear();
  copy.units_.clear();
  return copy;
}

Expr Values::operator()(const ir::Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Expr value = lower(expr);
  if (expr->type == ElementType::I64 && bounds_.of(expr).within(kInt32)) value = cast<int32_t>(value);
  return known_[expr] = value;
}

Expr Values::position(const ir::Expr& expr) {
  const Expr value = (*this)(expr);
  if (value.type().bits() == 32) return value;
  Expr clamped = cast<int32_t>(Halide::clamp(value, -1, static_cast<int>(plan::kMaxExtent)));
  if (!symbols_->program().target.is_host() || ir::has_reduction(expr)) return clamped;

  // A CPU converts floats quickly only where it need not saturate, and in vectors only to 32 bits.
  Values small = *this;
  Expr are_small;
  int placeholder = symbols_->program().index_count();
  const ir::Expr unsaturated = ir::replace_outermost(expr, [&](const ir::Expr& node) -> ir::Expr {
    if (node->op == Op::Read) return node;
    if (node->op != Op::Cast || node->cast_type != ElementType::I64 || !is_float(node->operands[0]->type))
      return nullptr;
    const Expr real = (*this)(node->operands[0]);
    const Expr fits =
        arithmetic_.binary(Op::Less, arithmetic_.unary(Op::Abs, real), float_constant(real.type(), kSmall));
    are_small = are_small.defined() ? are_small && fits : fits;
    small.rebind(placeholder, cast<int32_t>(real));
    small.bounds_.bind(placeholder, {-kSmall, kSmall});
    return ir::index(placeholder++);
  });
  if (!are_small.defined() || !small.bounds_.of(unsaturated).within(kInt32)) return clamped;
  return hi::Call::make(clamped.type(), kFastPath, {are_small, small(unsaturated), clamped}, hi::Call::PureExtern);
}

Expr Values::extent(const ir::Expr& expr) {
  return ir::is_size_expr(expr) ? symbols_->extent(expr) : Halide::max(position(expr), 0);
}

std::vector<Expr> Values::coordinates(const ir::Expr& read) {
  std::vector<Expr> positions;
  positions.reserve(read->operands.size());
  for (const ir::Expr& operand : read->operands) positions.push_back(position(operand));
  if (is_packed(symbols_->program().tensor(read->id).type)) positions.back() = positions.back() / 2;
  return positions;
}

Expr Values::unit(const ir::Expr& read) {
  if (const auto found = units_.find(read); found != units_.end()) return found->second;
  return read_call(symbols_->name(read->id), symbols_->unit_type(read->id), coordinates(read),
                   planning::writes(symbols_->program(), *nest_, read->id));
}

Expr Values::element(const ir::Expr& read, const Expr& unit) {
  const ir::Tensor& tensor = symbols_->program().tensor(read->id);
  if (!is_packed(tensor.type)) return arithmetic_.widen(tensor.type, unit);
  const Expr column = position(read->operands.back());
  const Expr nibble = select(column % 2 == 0, cast<int>(unit) % 16, cast<int>(unit) / 16);
  const Expr value = tensor.type == ElementType::I4 ? (nibble ^ 8) - 8 : arithmetic_.widen(tensor.type, nibble);
  const bool fills_its_bytes = planning::constant_of(tensor.shape.back()).value_or(1) % 2 == 0;
  return fills_its_bytes ? value : select(column < symbols_->extent(tensor.shape.back()), value, 0);
}

Expr Values::write(const planning::Store& store, const std::vector<ir::Loop>& overhanging) {
  const ir::Tensor& tensor = symbols_->program().tensor(store.tensor);
  Expr guard = (*this)(store.guard);
  for (const ir::Loop& loop : overhanging) {
    bool follows_from_shape = false;
    for (size_t axis = 0; axis < store.indices.size(); ++axis) {
      follows_from_shape = follows_from_shape || (ir::is_index(store.indices[axis], loop.index) &&
                                                  planning::same_value(tensor.shape[axis], loop.extent));
    }
    if (!follows_from_shape) guard = guard && index(loop.index) < extent(loop.extent);
  }
  return write_call(symbols_->name(store.tensor), store.mode, guard,
                    arithmetic_.narrow(tensor.type, (*this)(store.value)),
                    coordinates(symbols_->program().read(store.tensor, store.indices)));
}

Expr Values::lower(const ir::Expr& expr) {
  if (ir::is_reduction(expr->op)) return on_reduction(*this, expr);
  const auto operand = [&](int i) { return (*this)(expr->operands[i]); };
  switch (expr->op) {
    case Op::Integer: return hi::make_const(value_type(expr->type), expr->integer);
    case Op::Real: return float_constant(value_type(expr->type), expr->real);
    case Op::Size: return symbols_->extent(expr);
    case Op::Index: return index(expr->id);
    case Op::Scalar: return symbols_->scalar(expr->id);
    case Op::Read: return element(expr, unit(expr));
    case Op::Cast: return conversion(expr);
    case Op::Not: return !operand(0);
    case Op::Where: {
      const Type type = operand(1).type().bits() > operand(2).type().bits() ? operand(1).type() : operand(2).type();
      return select(operand(0), cast(type, operand(1)), cast(type, operand(2)));
    }
    default: break;
  }
  if (!is_float(expr->operands[0]->type)) return integer_operation(expr);
  if (const ir::Expr tested = planning::divisor_of_sign_test(expr)) {
    const Expr divisor = (*this)(tested);
    return Halide::reinterpret(Halide::Int(divisor.type().bits()), divisor) < 0 &&
           arithmetic_.binary(Op::Less, float_constant(divisor.type(), -INFINITY), divisor);
  }
  for (int side = 0; side < 2 && (expr->op == Op::Add || expr->op == Op::Sub); ++side) {
    const ir::Expr& product = expr->operands[side];
    if (!fuses(symbols_->program(), expr->op, product, expr->operands[1 - side])) continue;
    const auto signed_as = [&](int position, const Expr& value) {
      return expr->op == Op::Sub && position == 1 ? arithmetic_.unary(Op::Neg, value) : value;
    };
    return arithmetic_.multiply_add(signed_as(side, (*this)(product->operands[0])), (*this)(product->operands[1]),
                                    signed_as(1 - side, operand(1 - side)));
  }
  return expr->operands.size() == 1 ? arithmetic_.unary(expr->op, operand(0))
                                    : arithmetic_.binary(expr->op, operand(0), operand(1));
}

Expr Values::conversion(const ir::Expr& expr) {
  const ir::Expr& source = expr->operands[0];
  if (planning::is_float_bits(expr)) return Halide::reinterpret(Halide::Int(bits_of(expr->cast_type)), (*this)(source));
  if (expr->cast_type == ElementType::I64 && is_float(source->type) && bounds_.of(expr).within({-kSmall, kSmall}))
    return cast<int32_t>((*this)(source));
  const bool is_exact_as_float = ir::is_short_float(expr->cast_type) && source->type == ElementType::I64 &&
                                 bounds_.of(source).within({-(1 << 24), 1 << 24});
  const Expr unit =
      arithmetic_.narrow(expr->cast_type, is_exact_as_float ? cast<float>((*this)(source)) : (*this)(source));
  return arithmetic_.widen(expr->cast_type, unit);
}

Expr Values::integer_operation(const ir::Expr& expr) {
  const ir::Expr& first = expr->operands[0];
  if (expr->op == Op::Neg) return (*this)(ir::binary(Op::Sub, ir::integer(0), first));
  if (expr->op == Op::Abs)
    return (*this)(ir::where(planning::less(first, ir::integer(0)), ir::unary(Op::Neg, first), first));
  const ir::Expr& second = expr->operands[1];
  if (first->type == ElementType::Bool) return apply(expr->op, (*this)(first), (*this)(second));
  if (expr->op == Op::Random) return random_fraction(wide(first), wide(second));
  if (ir::is_bitwise(expr->op)) {
    return bitwise(expr->op, {(*this)(first), bounds_.of(first)}, {(*this)(second), bounds_.of(second)},
                   bounds_.of(expr));
  }
  const auto all_within = [&](const Interval& limits) {
    return bounds_.of(first).within(limits) && bounds_.of(second).within(limits) && bounds_.of(expr).within(limits);
  };
  const bool divides = expr->op == Op::Div || expr->op == Op::Mod;
  if (divides && bounds_.of(second).min < 0) return floor_division(expr->op, wide(first), wide(second));
  if (all_within(kInt32)) return apply(expr->op, (*this)(first), (*this)(second));
  if (expr->op <= Op::Mul && !all_within(kSafeInt64)) return wrapping(expr->op, wide(first), wide(second));
  return apply(expr->op, wide(first), wide(second));
}

Expr shared_once(const Expr& expr) { return hi::common_subexpression_elimination(expr); }

}  // namespace tilewright::lowering
