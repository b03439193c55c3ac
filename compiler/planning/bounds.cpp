#include "compiler/planning/bounds.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/formulas.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/rankings.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::planning {
namespace {

using ir::Op;
using Wide = __int128;

Interval spanning(std::initializer_list<Wide> values) {
  const auto [low, high] = std::minmax(values);
  if (low < Interval{}.min || high > Interval{}.max) return {};
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Wide floor_div(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

Interval of_shift(Op op, const Interval& value, const Interval& count) {
  const bool stays_in = count.within({0, 63});
  const auto least = static_cast<int>(std::clamp<int64_t>(count.min, 0, 63));
  const auto most = static_cast<int>(stays_in ? count.max : 63);
  if (op == Op::ShiftRight)
    return spanning({value.min >> least, value.min >> most, value.max >> least, value.max >> most});
  const auto shifted = [](int64_t x, int by) { return x * (Wide{1} << by); };
  return spanning({shifted(value.min, least), shifted(value.min, most), shifted(value.max, least),
                   shifted(value.max, most), stays_in ? shifted(value.min, least) : 0});
}

// No result has a bit, other than its sign, above those of the operands.
Interval of_logic(Op op, const Interval& a, const Interval& b) {
  if (op == Op::BitAnd && (a.min >= 0 || b.min >= 0))
    return {0, std::min(a.min >= 0 ? a.max : INT64_MAX, b.min >= 0 ? b.max : INT64_MAX)};
  const auto widest = static_cast<uint64_t>(std::max({a.max, b.max, ~a.min, ~b.min}));
  const auto ones = static_cast<int64_t>((uint64_t{1} << std::bit_width(widest)) - 1);
  return {a.min >= 0 && b.min >= 0 ? 0 : ~ones, ones};
}

Interval of_arithmetic(Op op, const Interval& a, const Interval& b) {
  const Wide low = a.min;
  const Wide high = a.max;
  switch (op) {
    case Op::Add: return spanning({low + b.min, high + b.max});
    case Op::Sub: return spanning({low - b.max, high - b.min});
    case Op::Mul: return spanning({low * b.min, low * b.max, high * b.min, high * b.max});
    case Op::ShiftLeft:
    case Op::ShiftRight: return of_shift(op, a, b);
    case Op::BitAnd:
    case Op::BitOr:
    case Op::BitXor: return of_logic(op, a, b);
    case Op::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::Div:
      if (b.min <= 0) return b.min == 0 ? spanning({low, high, 0}) : spanning({low, high, -low, -high});
      return spanning({floor_div(low, b.min), floor_div(low, b.max), floor_div(high, b.min), floor_div(high, b.max)});
    case Op::Mod: return spanning({0, b.min < 0 ? b.min + 1 : 0, b.max > 0 ? b.max - 1 : 0});
    default: return {};
  }
}

// Two quotients of numbers a constant apart, as the ends of an adaptive pooling's box are, keep about that distance.
Interval of_difference(const ir::Expr& difference, const Interval& loose) {
  const ir::Expr& a = difference->operands[0];
  const ir::Expr& b = difference->operands[1];
  const int64_t divisor = a->op == Op::Div && b->op == Op::Div ? constant_of(a->operands[1]).value_or(0) : 0;
  if (divisor < 1 || !ir::equal(a->operands[1], b->operands[1]) || !loose.within({-INT32_MAX, INT32_MAX}) ||
      divisor > INT32_MAX) {
    return loose;
  }
  const Linear gap(a->operands[0] - b->operands[0]);
  return gap.parts.empty() ? spanning({floor_div(gap.constant, divisor), -floor_div(-Wide{gap.constant}, divisor)})
                           : loose;
}

Interval of_truncated(const ir::Expr& real, Bounds& bounds) {
  const std::optional<RealInterval> reached = IndexFormula(real).interval([&](const ir::Expr& leaf) {
    const Interval values = bounds.of(leaf);
    return RealInterval{static_cast<double>(values.min), static_cast<double>(values.max)};
  });
  return reached ? Interval{static_cast<int64_t>(reached->low), static_cast<int64_t>(reached->high)} : Interval{};
}

// Narrows `limits` to what `condition` lets `real` truncate to.
void narrow_by(const ir::Expr& condition, const ir::Expr& real, Interval& limits) {
  if (condition->op == Op::And) {
    for (const ir::Expr& part : condition->operands) narrow_by(part, real, limits);
  }
  if (condition->op != Op::Less && condition->op != Op::LessEqual) return;
  const auto is_small = [](const ir::Expr& expr) { return expr->op == Op::Real && std::abs(expr->real) < 0x1p24; };
  const ir::Expr& low = condition->operands[0];
  const ir::Expr& high = condition->operands[1];
  if (is_small(low) && ir::equal(high, real)) limits.min = std::max(limits.min, static_cast<int64_t>(low->real));
  if (is_small(high) && ir::equal(low, real)) limits.max = std::min(limits.max, static_cast<int64_t>(high->real));
}

// In `where(0 <= x and x < 64, i64(x), 0)`, data gives a position that needs no 64-bit arithmetic.
ir::Expr with_narrow_branch(const ir::Expr& choice) {
  const ir::Expr& taken = choice->operands[1];
  if (taken->op != Op::Cast || taken->cast_type != ElementType::I64 || is_float_bits(taken) ||
      taken->operands[0]->type != ElementType::F32 || !has_read(taken)) {
    return choice;
  }
  Interval limits;
  narrow_by(choice->operands[0], taken->operands[0], limits);
  if (!limits.within(Interval::of_type(ElementType::I32))) return choice;
  const ir::Expr whole = ir::cast(ElementType::I32, taken->operands[0]);
  return ir::where(choice->operands[0], least(greatest(whole, ir::integer(limits.min)), ir::integer(limits.max)),
                   choice->operands[2]);
}

}  // namespace

Interval Interval::of_type(ElementType type) {
  const auto [lowest, highest] = plan::integer_limits(type);
  return {lowest, highest};
}

Bounds::Bounds(const Program& program, const SizePoint& point) : program_(&program) {
  for (int64_t size : point) sizes_.push_back({size, size});
}

void Bounds::bind(int index, Interval interval) {
  indices_[index] = interval;
  known_.clear();
}

void Bounds::bind(const ir::Loop& loop) {
  bind(loop.index, {0, std::max<int64_t>(most(loop.extent) - 1, 0)});
  extents_[loop.index] = loop.extent;
}

void Bounds::bind(const std::vector<ir::Loop>& loops) {
  for (const ir::Loop& loop : loops) bind(loop);
}

int64_t Bounds::most(const ir::Expr& extent) { return std::clamp<int64_t>(of(extent).max, 0, plan::kMaxExtent); }

double Bounds::most(const std::vector<ir::Expr>& extents) {
  double count = 1;
  for (const ir::Expr& extent : extents) count *= static_cast<double>(std::max<int64_t>(of(extent).max, 0));
  return count;
}

Interval Bounds::of(const ir::Expr& expr) {
  if (expr->type != ElementType::I64 && expr->op != Op::Integer) return Interval::of_type(expr->type);
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Interval interval = compute(expr);
  const bool straddles_limit = interval.min <= plan::kMaxExtent && interval.max > plan::kMaxExtent;
  if (straddles_limit && program_->is_limited(expr)) interval.max = plan::kMaxExtent;
  return known_[expr] = interval;
}

Interval Bounds::compute(const ir::Expr& expr) {
  if (ir::is_reduction(expr->op)) return of_reduction(expr);
  const auto operand = [&](int i) { return of(expr->operands[i]); };
  switch (expr->op) {
    case Op::Integer: return {expr->integer, expr->integer};
    case Op::Size: return {sizes_[expr->id].min, sizes_[expr->id].max};
    case Op::Index: return indices_.contains(expr->id) ? indices_[expr->id] : Interval{0, plan::kMaxExtent};
    case Op::Scalar: return expr->id >= 0 ? Interval::of_type(program_->tensor(expr->id).type) : Interval{};
    case Op::Read: return Interval::of_type(program_->tensor(expr->id).type);
    case Op::Cast: {
      const Interval limits = Interval::of_type(expr->cast_type);
      if (is_float_bits(expr)) return limits;
      const Interval value = is_float(expr->operands[0]->type) ? of_truncated(expr->operands[0], *this) : operand(0);
      return {std::clamp(value.min, limits.min, limits.max), std::clamp(value.max, limits.min, limits.max)};
    }
    case Op::Where: return {std::min(operand(1).min, operand(2).min), std::max(operand(1).max, operand(2).max)};
    case Op::Sub: return of_difference(expr, of_arithmetic(Op::Sub, operand(0), operand(1)));
    case Op::Neg: return of_arithmetic(Op::Sub, {0, 0}, operand(0));
    case Op::Abs: return spanning({0, std::max(-Wide{operand(0).min}, Wide{operand(0).max})});
    default: return expr->operands.size() == 2 ? of_arithmetic(expr->op, operand(0), operand(1)) : Interval{};
  }
}

Interval Bounds::of_reduction(const ir::Expr& expr) {
  const int64_t count = most(expr->extent());
  if (ir::is_arg_reduction(expr->op)) return {0, std::max<int64_t>(count - 1, 0)};
  if (expr->op != Op::Sum) return {};
  Bounds inside = *this;
  inside.bind({expr->id, expr->extent()});
  return of_arithmetic(Op::Mul, inside.of(expr->term()), {0, count});
}

ir::Expr Bounds::simplify(const ir::Expr& root) {
  // Whether a + gap <= b.
  const auto at_most = [&](const ir::Expr& a, const ir::Expr& b, int gap) {
    if (a->op == Op::Index && extents_.contains(a->id) && same_value(extents_[a->id], b)) return true;
    return Wide{of(a).max} + gap <= of(b).min;
  };
  return ir::rewrite(root, [&](const ir::Expr& node) {
    ir::Expr expr = folded(node);
    if (expr->op == Op::Where) return with_narrow_branch(expr);
    if (expr->operands.size() != 2 || expr->operands[0]->type != ElementType::I64) return expr;
    const ir::Expr& a = expr->operands[0];
    const ir::Expr& b = expr->operands[1];
    switch (expr->op) {
      case Op::Less: return at_most(a, b, 1) ? ir::boolean(true) : at_most(b, a, 0) ? ir::boolean(false) : expr;
      case Op::LessEqual: return at_most(a, b, 0) ? ir::boolean(true) : at_most(b, a, 1) ? ir::boolean(false) : expr;
      case Op::Equal:
      case Op::NotEqual: return at_most(a, b, 1) || at_most(b, a, 1) ? ir::boolean(expr->op == Op::NotEqual) : expr;
      case Op::Min: return at_most(a, b, 0) ? a : at_most(b, a, 0) ? b : expr;
      case Op::Max: return at_most(a, b, 0) ? b : at_most(b, a, 0) ? a : expr;
      default: return without_reshape(expr);
    }
  });
}

// With 0 <= r < 8, (8 * q + r) / 8 is q and its remainder is r. And 8 * (j / 8) + j % 8 is j.
ir::Expr Bounds::without_reshape(const ir::Expr& expr) {
  const ir::Expr& first = expr->operands[0];
  const ir::Expr& second = expr->operands[1];
  if (expr->op == Op::Add && second->op == Op::Mod && constant_of(second->operands[1]) > 0) {
    const ir::Expr& whole = second->operands[0];
    return same_value(first, whole / second->operands[1] * second->operands[1]) ? whole : expr;
  }
  const int64_t length = constant_of(second).value_or(0);
  // Likewise e * 8 / 32 is e / 4.
  if (expr->op == Op::Div && length > 0 && first->op == Op::Mul && of(first).within({0, INT32_MAX})) {
    const int64_t factor = constant_of(first->operands[1]).value_or(0);
    if (factor > 0 && length % factor == 0) return first->operands[0] / (length / factor);
  }
  if ((expr->op != Op::Div && expr->op != Op::Mod) || length <= 0 || first->op != Op::Add ||
      first->operands[0]->op != Op::Mul || !of(first).within({0, INT32_MAX}) ||
      !of(first->operands[1]).within({0, length - 1})) {
    return expr;
  }
  for (const ir::Expr& group : first->operands[0]->operands) {
    if (same_value(first->operands[0], group * length)) return expr->op == Op::Div ? group : first->operands[1];
  }
  return expr;
}

Bounds bounds_in(const Program& program, const ir::Statement& statement) {
  std::map<int, std::vector<ir::Expr>> extents;
  for_each_node(statement, [&](const ir::Expr& expr) {
    if (ir::is_reduction(expr->op)) add_distinct(extents[expr->id], expr->extent());
  });
  Bounds bounds(program);
  bounds.bind(statement.loops);
  for (const auto& [index, bound] : extents) {
    if (bound.size() == 1) bounds.bind({index, bound[0]});
  }
  return bounds;
}

}  // namespace tilewright::planning
