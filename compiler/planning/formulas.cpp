#include "compiler/planning/formulas.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "compiler/ir/walk.h"
#include "compiler/planning/rankings.h"

namespace tilewright::planning {
namespace {

using ir::Op;

constexpr double kLargestBounded = 0x1p50;
// Several roundings of an `f32`, which covers a quick division. Below the least, a value may be flushed to zero.
constexpr double kRoundingSlack = 0x1p-20;
constexpr double kLeastNormal = 0x1p-120;
constexpr RealInterval kUnbounded{-INFINITY, INFINITY};

RealInterval around(std::initializer_list<double> values) { return {std::min(values), std::max(values)}; }

RealInterval rounded_outwards(const RealInterval& exact) {
  return {exact.low - std::abs(exact.low) * kRoundingSlack - kLeastNormal,
          exact.high + std::abs(exact.high) * kRoundingSlack + kLeastNormal};
}

// Rounding keeps the order, so an end that is a whole number or one of few bits stays where it is.
RealInterval as_float(const RealInterval& exact) {
  const auto stays = [](double end) { return std::abs(end) <= 0x1p24 && static_cast<float>(end) == end; };
  const RealInterval wider = rounded_outwards(exact);
  return {stays(exact.low) ? exact.low : wider.low, stays(exact.high) ? exact.high : wider.high};
}

RealInterval truth(bool always, bool ever) { return {always ? 1.0 : 0.0, ever ? 1.0 : 0.0}; }

RealInterval quotient_interval(const ir::Node& node, const RealInterval& a, const RealInterval& b) {
  if (b.low <= 0) return kUnbounded;
  const RealInterval exact = around({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  if (is_float(node.type)) return node.op == Op::Div ? rounded_outwards(exact) : kUnbounded;
  const RealInterval whole{std::floor(exact.low), std::floor(exact.high)};
  if (node.op == Op::Div) return whole;
  const bool stays_in_period = b.low == b.high && whole.low == whole.high;
  return stays_in_period ? RealInterval{a.low - whole.low * b.low, a.high - whole.low * b.low}
                         : RealInterval{0, b.high - 1};
}

RealInterval cast_interval(ElementType to, const RealInterval& a) {
  if (to == ElementType::F32 || to == ElementType::F64) return as_float(a);
  const bool fits = to == ElementType::I64 || (to == ElementType::I32 && a.low > INT32_MIN && a.high < INT32_MAX);
  return fits ? RealInterval{std::trunc(a.low), std::trunc(a.high)} : kUnbounded;
}

RealInterval interval_of_node(const ir::Node& node, const std::array<RealInterval, 3>& operands) {
  const auto& [a, b, c] = operands;
  const auto computed = [&](const RealInterval& exact) {
    if (node.type == ElementType::F64) return rounded_outwards(exact);
    return is_float(node.type) ? as_float(exact) : exact;
  };
  const bool are_equal = a.low == b.high && a.high == b.low;
  const bool may_be_equal = a.low <= b.high && b.low <= a.high;
  switch (node.op) {
    case Op::Integer: return around({static_cast<double>(node.integer)});
    case Op::Real: return computed(around({node.real}));
    case Op::Cast: return is_float_bits(node) ? kUnbounded : cast_interval(node.cast_type, a);
    case Op::Add: return computed({a.low + b.low, a.high + b.high});
    case Op::Sub: return computed({a.low - b.high, a.high - b.low});
    case Op::Mul: return computed(around({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high}));
    case Op::Div:
    case Op::Mod: return quotient_interval(node, a, b);
    case Op::And:
    case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Or:
    case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::Less: return truth(a.high < b.low, a.low < b.high);
    case Op::LessEqual: return truth(a.high <= b.low, a.low <= b.high);
    case Op::Equal: return truth(are_equal, may_be_equal);
    case Op::NotEqual: return truth(!may_be_equal, !are_equal);
    case Op::Not: return {1 - a.high, 1 - a.low};
    case Op::Where: return a.low == 1 ? b : a.high == 0 ? c : around({b.low, b.high, c.low, c.high});
    case Op::Neg: return {-a.high, -a.low};
    case Op::Abs: return {std::max({a.low, -a.high, 0.0}), std::max(-a.low, a.high)};
    case Op::Floor: return {std::floor(a.low), std::floor(a.high)};
    case Op::Round: return {std::nearbyint(a.low), std::nearbyint(a.high)};
    default: return kUnbounded;
  }
}

}  // namespace

IndexFormula::IndexFormula(const ir::Expr& root) {
  const auto is_data = [](const ir::Expr& expr) { return expr->op == Op::Read || ir::is_reduction(expr->op); };
  if (ir::any_node(root, is_data)) return;
  std::unordered_map<const ir::Node*, size_t> places;
  const std::function<size_t(const ir::Expr&)> place_of = [&](const ir::Expr& node) {
    if (const auto known = places.find(node.get()); known != places.end()) return known->second;
    Term term{node, {}};
    for (const ir::Expr& operand : node->operands) term.operands.push_back(place_of(operand));
    terms_.push_back(term);
    return places[node.get()] = terms_.size() - 1;
  };
  intervals_.resize(place_of(root) + 1);
}

std::optional<RealInterval> IndexFormula::interval(const std::function<RealInterval(const ir::Expr&)>& of_leaf) {
  for (size_t i = 0; i < terms_.size(); ++i) {
    const auto& [node, places] = terms_[i];
    std::array<RealInterval, 3> operands;
    for (size_t operand = 0; operand < places.size(); ++operand) operands[operand] = intervals_[places[operand]];
    intervals_[i] = node->op == Op::Index || node->op == Op::Size ? of_leaf(node) : interval_of_node(*node, operands);
    const bool is_known = intervals_[i].low >= -kLargestBounded && intervals_[i].high <= kLargestBounded;
    if (!is_known) return {};
  }
  return terms_.empty() ? std::nullopt : std::optional(intervals_.back());
}

}  // namespace tilewright::planning
