#include "compiler/planning/masks.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/program.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr double kInfinity = INFINITY;

// Positive exactly where the comparison holds.
Expr margin(const Expr& order) { return order->operands[1] - order->operands[0] + (order->op == Op::Less ? 0 : 1); }

// Finds the conditions without which an expression has a given value: 0, or an infinity.
class MaskFinder {
 public:
  MaskFinder(const ir::Predicate& is_usable, MaskedTerm& out) : is_usable_(is_usable), out_(out) {}

  void add(const Expr& condition, bool is_gap) {
    for (const Expr& mask : masks_of(condition)) {
      if (!is_usable_(mask) || contains(out_.masks, mask)) continue;
      out_.masks.push_back(mask);
      out_.has_gaps = out_.has_gaps || is_gap;
    }
  }

  void search(const Expr& expr, double value) {
    if (!seen_[value == 0 ? 0 : value < 0 ? 1 : 2].insert(expr).second) return;
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op == Op::Where) {
      const bool keeps_first = is_number(operands[2], value);
      if (!keeps_first && !is_number(operands[1], value)) return;
      add(keeps_first ? operands[0] : negated(operands[0]), value == 0);
      search(operands[keeps_first ? 1 : 2], value);
    } else if (expr->op == Op::Cast && is_float(expr->cast_type)) {
      if (operands[0]->type == ElementType::Bool && value == 0) add(operands[0], true);
      if (is_float(operands[0]->type)) search(operands[0], value);
    } else {
      value == 0 ? search_zero(expr) : search_infinity(expr, value);
    }
  }

 private:
  void search_zero(const Expr& expr) {
    if (expr->op == Op::Mul) search(expr->operands[1], 0);
    if (expr->op == Op::Mul || expr->op == Op::Div) search(expr->operands[0], 0);
    if (expr->op == Op::Exp || expr->op == Op::Exp2 || expr->op == Op::Sigmoid) search(expr->operands[0], -kInfinity);
    const bool is_relu = expr->op == Op::Max && is_number(expr->operands[1], 0);
    for (double below : {0.0, -kInfinity}) {
      if (is_relu) search(expr->operands[0], below);
    }
  }

  void search_infinity(const Expr& expr, double value) {
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op == Op::Add || expr->op == Op::Sub) {
      search(operands[0], value);
      search(operands[1], expr->op == Op::Add ? value : -value);
    } else if (expr->op == Op::Mul && operands[1]->op == Op::Real && operands[1]->real != 0) {
      search(operands[0], value * operands[1]->real);
    } else if (expr->op == Op::Log && value < 0) {
      search(operands[0], 0);
    }
  }

  const ir::Predicate& is_usable_;
  MaskedTerm& out_;
  std::array<ir::ExprSet, 3> seen_;
};

}  // namespace

MaskedTerm masked_term(const Expr& reduction, const ir::Predicate& is_usable) {
  MaskedTerm found;
  MaskFinder finder(is_usable, found);
  const Expr term = with_constants_folded(reduction->term());
  finder.add(less(ir::index(reduction->id), reduction->extent()),
             ir::any_node(reduction->extent(), [](const Expr& e) { return e->op == Op::Read || e->op == Op::Index; }));
  if (reduction->op != Op::Product) finder.search(term, neutral_term(reduction->op)->real);
  found.term = assuming(found.masks, term);
  return found;
}

Expr neutral_term(Op reduction) {
  const bool seeks_largest = reduction == Op::MaxOver || reduction == Op::ArgMax;
  const double value = reduction == Op::Sum ? 0 : reduction == Op::Product ? 1 : seeks_largest ? -kInfinity : kInfinity;
  return ir::real(value, ElementType::F32);
}

bool orders_integers(const Expr& expr) {
  return (expr->op == Op::Less || expr->op == Op::LessEqual) && expr->operands[0]->type == ElementType::I64;
}

Masks masks_of(const Expr& condition) {
  const std::vector<Expr>& operands = condition->operands;
  if (is_number(condition, 1)) return {};
  if (condition->op == Op::And) return joined(masks_of(operands[0]), masks_of(operands[1]));
  if (condition->op == Op::Not && negated(operands[0])->op != Op::Not) return masks_of(negated(operands[0]));
  if (!orders_integers(condition)) return {condition};
  if (operands[0]->op == Op::Abs) {
    const Expr& value = operands[0]->operands[0];
    return masks_of(ir::with_operands(condition, {greatest(value, ir::integer(0) - value), operands[1]}));
  }
  // Below a minimum is below both, and above a maximum likewise.
  for (int side = 0; side < 2; ++side) {
    if (operands[side]->op != (side == 0 ? Op::Max : Op::Min)) continue;
    Masks both;
    for (const Expr& limit : operands[side]->operands) {
      std::vector<Expr> compared = operands;
      compared[side] = limit;
      both = joined(std::move(both), masks_of(ir::with_operands(condition, compared)));
    }
    return both;
  }
  return {condition};
}

Expr all_of(const Masks& masks) {
  Expr all = ir::boolean(true);
  for (const Expr& mask : masks) all = both(all, mask);
  return all;
}

bool contains(const Masks& masks, const Expr& mask) {
  return std::ranges::any_of(masks, [&](const Expr& own) {
    return orders_integers(own) && orders_integers(mask) ? same_value(margin(own), margin(mask)) : ir::equal(own, mask);
  });
}

Expr negated(const Expr& condition) {
  const std::vector<Expr>& operands = condition->operands;
  if (orders_integers(condition))
    return ir::binary(condition->op == Op::Less ? Op::LessEqual : Op::Less, operands[1], operands[0]);
  switch (condition->op) {
    case Op::Not: return operands[0];
    case Op::Equal: return ir::binary(Op::NotEqual, operands[0], operands[1]);
    case Op::NotEqual: return ir::binary(Op::Equal, operands[0], operands[1]);
    case Op::Or: return both(negated(operands[0]), negated(operands[1]));
    default: return folded(ir::unary(Op::Not, condition));
  }
}

Expr assuming(const Masks& masks, const Expr& root) {
  const auto holds = [&](const Expr& condition) {
    return std::ranges::all_of(masks_of(condition), [&](const Expr& mask) { return contains(masks, mask); });
  };
  return with_constants_folded(ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (expr->type != ElementType::Bool) return nullptr;
    return holds(expr) ? ir::boolean(true) : holds(negated(expr)) ? ir::boolean(false) : nullptr;
  }));
}

}  // namespace tilewright::planning
