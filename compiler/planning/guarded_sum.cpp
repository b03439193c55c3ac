#include "compiler/planning/guarded_sum.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/quotients.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Shared subexpressions would make a deeper walk exponential.
constexpr int kDeepestFactor = 8;

// How many of the first operands make `expr` zero where they are.
size_t factor_count(const Expr& expr) {
  if (expr->op == Op::Mul) return 2;
  const bool scales = expr->op == Op::Div || expr->op == Op::Neg || expr->op == Op::Cast;
  return scales && is_float(expr->type) ? 1 : 0;
}

// Gives the part of `condition` that is no guard.
Expr take_guards(const Expr& condition, Masks& guards) {
  Masks rest;
  const Masks masks = masks_of(condition);
  for (const Expr& mask : masks) {
    if (!ir::is_comparison(mask->op) || mask->operands[0]->type != ElementType::I64 || has_reduction(mask)) {
      rest.push_back(mask);
    } else if (!contains(guards, mask)) {
      guards.push_back(mask);
    }
  }
  return rest.size() == masks.size() ? condition : all_of(rest);
}

Expr unguarded_factor(const Expr& expr, Masks& guards, int depth) {
  if (depth == kDeepestFactor) return expr;
  std::vector<Expr> operands = expr->operands;
  if (expr->op == Op::Where && (is_number(operands[1], 0) || is_number(operands[2], 0))) {
    const int kept = is_number(operands[2], 0) ? 1 : 2;
    const Expr rest = take_guards(kept == 1 ? operands[0] : negated(operands[0]), guards);
    return choose(rest, unguarded_factor(operands[kept], guards, depth + 1), operands[3 - kept]);
  }
  if (expr->op == Op::Cast && operands[0]->type == ElementType::Bool) {
    const Expr rest = take_guards(operands[0], guards);
    return is_number(rest, 1) ? ir::number(1, expr->type) : ir::with_operands(expr, {rest});
  }
  for (size_t i = 0; i < factor_count(expr); ++i) operands[i] = unguarded_factor(operands[i], guards, depth + 1);
  return folded(ir::with_operands(expr, operands));
}

Expr with_factors_from(const Expr& expr, const ir::Rewriter& change, int depth) {
  if (factor_count(expr) == 0 || depth == kDeepestFactor) return change(expr);
  std::vector<Expr> operands = expr->operands;
  for (size_t i = 0; i < factor_count(expr); ++i) operands[i] = with_factors_from(operands[i], change, depth + 1);
  return ir::with_operands(expr, operands);
}

// A comparison of positions without the indices that cancel in it, as `i` does in `p - i < j - i`, and with one of its
// own for each operand of a `min` or `max` that limits it.
Masks in_lowest_terms(const Expr& guard, Bounds& bounds) {
  constexpr size_t kMostNodesOfLimit = 48;
  const auto is_small = [&](const Expr& side) { return bounds.of(side).within({-INT32_MAX, INT32_MAX}); };
  if (!orders_integers(guard) || has_read(guard) || node_count(guard) > kMostNodesOfLimit ||
      !std::ranges::all_of(guard->operands, is_small)) {
    return {guard};
  }
  const Expr slack = slack_of(guard);
  const auto holds = [](const Expr& value) { return ir::binary(Op::LessEqual, ir::integer(0), Linear(value).expr()); };
  for (const auto& [part, factor] : Linear(slack).parts) {
    if (part->op != (factor > 0 ? Op::Min : Op::Max) || part->free_indices.empty()) continue;
    return joined(in_lowest_terms(holds(slack + (part->operands[0] - part) * factor), bounds),
                  in_lowest_terms(holds(slack + (part->operands[1] - part) * factor), bounds));
  }
  return {slack->free_indices == guard->free_indices ? guard : holds(slack)};
}

}  // namespace

Expr with_factors(const Expr& term, const ir::Rewriter& change) { return with_factors_from(term, change, 0); }

std::vector<Expr> factor_reads(const Expr& term) {
  std::vector<Expr> reads;
  with_factors(term, [&](const Expr& factor) {
    if (is_read(factor)) add_distinct(reads, factor);
    return factor;
  });
  return reads;
}

Expr slack_of(const Expr& order) {
  Linear slack(order->operands[1] - order->operands[0] - (order->op == Op::Less ? 1 : 0));
  const int64_t common = std::max<int64_t>(slack.common_factor(), 1);
  for (auto& [part, factor] : slack.parts) factor /= common;
  slack.constant = plan::floor_div(slack.constant, common);
  return slack.expr();
}

bool follows_from(const Expr& order, const Expr& premise) {
  if (!orders_integers(order) || !orders_integers(premise) || has_read(order)) return false;
  const Linear excess(slack_of(order) - slack_of(premise));
  return excess.parts.empty() && excess.constant >= 0;
}

Expr at_its_greatest(const Expr& root, const Expr& measure, const std::vector<ir::Loop>& loops) {
  std::map<int, Expr> turn;
  for (const ir::Loop& loop : loops) {
    const auto growth = slope(measure, loop.index);
    if (!growth) return nullptr;
    turn[loop.index] = *growth > 0 ? loop.extent - 1 : ir::integer(0);
  }
  return turn.empty() ? root : ir::rewrite(ir::substitute(root, turn), folded);
}

Expr without_guards(const Expr& term, Masks& guards) { return unguarded_factor(term, guards, 0); }

Expr guarded(const Masks& guards, const Expr& value) {
  return choose(all_of(guards), value, ir::number(0, value->type));
}

GuardedSum GuardedSum::of(const Expr& sum) {
  GuardedSum found{.term = sum};
  while (found.term->op == Op::Sum) {
    found.loops.push_back({found.term->id, found.term->extent()});
    found.term = without_guards(found.term->term(), found.guards);
  }
  return found;
}

Expr GuardedSum::expr() const {
  Masks outside = guards;
  Expr sum = term;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    Masks here;
    std::erase_if(outside,
                  [&](const Expr& guard) { return ir::uses_index(guard, loop->index) && here.emplace_back(guard); });
    sum = ir::reduce(Op::Sum, loop->index, loop->extent, guarded(here, sum));
  }
  return guarded(outside, sum);
}

void GuardedSum::replace(int index, const Expr& value) {
  std::erase_if(loops, [&](const ir::Loop& loop) { return loop.index == index; });
  for (ir::Loop& loop : loops) loop.extent = ir::substitute(loop.extent, {{index, value}});
  for (Expr& guard : guards) guard = ir::substitute(guard, {{index, value}});
  term = ir::substitute(term, {{index, value}});
}

void GuardedSum::simplify(Bounds& bounds) {
  for (const ir::Loop& loop : std::vector(loops)) {
    if (is_number(loop.extent, 1)) replace(loop.index, ir::integer(0));
  }
  bounds.bind(loops);
  term = with_plain_indices(term, bounds);
  Masks reduced;
  for (const Expr& guard : guards) reduced = joined(reduced, in_lowest_terms(guard, bounds));
  Masks kept;
  for (const Expr& guard : reduced) {
    const Expr plain = with_plain_indices(guard, bounds);
    const bool is_trivial = plain->op == Op::Equal && same_value(plain->operands[0], plain->operands[1]);
    if (!is_number(plain, 1) && !is_trivial && !contains(kept, plain)) kept.push_back(plain);
  }
  guards = kept;
}

bool GuardedSum::is_implied(const Program& program, const Expr& guard) const {
  return std::ranges::any_of(factor_reads(term), [&](const Expr& read) {
    return std::ranges::any_of(masks_of(in_range(read->operands, program.tensor(read->id).shape)),
                               [&](const Expr& inside) { return follows_from(guard, inside); });
  });
}

}  // namespace tilewright::planning
