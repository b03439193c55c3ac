#include "compiler/lowering/accumulator.h"

#include <cmath>

#include "compiler/planning/bounds.h"

namespace tilewright::lowering {

using ir::Op;

Accumulator::Accumulator(const ir::Expr& reduction, const Arithmetic& arithmetic)
    : op_(reduction->op),
      type_(value_type(reduction->term()->type)),
      empty_type_(ir::is_arg_reduction(op_) ? ElementType::I64 : reduction->cast_type),
      arithmetic_(arithmetic) {
  // Unsigned arithmetic wraps.
  if (type_.is_int() && (op_ == Op::Sum || op_ == Op::Product)) type_ = Halide::UInt(64);
}

Accumulator::State Accumulator::identity() const {
  if (op_ == Op::Sum || op_ == Op::Product) return {hi::make_const(type_, op_ == Op::Sum ? 0 : 1)};
  const bool seeks_largest = op_ == Op::MaxOver || op_ == Op::ArgMax;
  const planning::Interval limits = planning::Interval::of_type(empty_type_);
  const Expr worst = type_.is_float() ? float_constant(type_, seeks_largest ? -INFINITY : INFINITY)
                                      : hi::make_const(type_, seeks_largest ? limits.min : limits.max);
  return ir::is_arg_reduction(op_) ? State{worst, INT32_MAX} : State{worst};
}

Accumulator::State Accumulator::of_term(const Expr& term, const Expr& index) const {
  const Expr value = Halide::cast(type_, term);
  return ir::is_arg_reduction(op_) ? State{value, index} : State{value};
}

Accumulator::State Accumulator::combine(const State& a, const State& b) const {
  const bool is_real = type_.is_float();
  switch (op_) {
    case Op::Sum: return {is_real ? arithmetic_.binary(Op::Add, a[0], b[0]) : a[0] + b[0]};
    case Op::Product: return {is_real ? arithmetic_.binary(Op::Mul, a[0], b[0]) : a[0] * b[0]};
    case Op::MaxOver: return {is_real ? arithmetic_.binary(Op::Max, a[0], b[0]) : Halide::max(a[0], b[0])};
    case Op::MinOver: return {is_real ? arithmetic_.binary(Op::Min, a[0], b[0]) : Halide::min(a[0], b[0])};
    default: break;
  }
  const Expr takes_b = beats(b[0], a[0]) || (!beats(a[0], b[0]) && b[1] < a[1]);
  return {Halide::select(takes_b, b[0], a[0]), Halide::select(takes_b, b[1], a[1])};
}

// A term that only equals the identity is never taken; if all are such, `result` gives 0, the first of them.
Accumulator::State Accumulator::extend(const State& state, const State& later) const {
  if (op_ == Op::Sum && type_.is_float()) return {arithmetic_.accumulate(state[0], later[0])};
  if (!ir::is_arg_reduction(op_)) return combine(state, later);
  const Expr takes = beats(later[0], state[0]);
  return {Halide::select(takes, later[0], state[0]), Halide::select(takes, later[1], state[1])};
}

Expr Accumulator::beats(const Expr& x, const Expr& y) const {
  const Expr& low = op_ == Op::ArgMax ? y : x;
  const Expr& high = op_ == Op::ArgMax ? x : y;
  return type_.is_float() ? !arithmetic_.binary(Op::LessEqual, high, low) && !is_not_a_number(y) : low < high;
}

Expr Accumulator::result(const State& state) const {
  if (ir::is_arg_reduction(op_)) return Halide::select(state[1] == INT32_MAX, 0, state[1]);
  return type_.is_float() ? state[0] : Halide::cast<int64_t>(state[0]);
}

}  // namespace tilewright::lowering
