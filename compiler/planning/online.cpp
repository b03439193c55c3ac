#include "compiler/planning/online.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/scores.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Each takes a tile of registers.
constexpr size_t kMostScores = 3;

Expr zero() { return ir::real(0, ElementType::F32); }
Expr plus(const Expr& a, const Expr& b) { return a && b ? a + b : a ? a : b; }
Expr times(const Expr& a, const Expr& factor) { return a ? a * factor : nullptr; }
bool is_same(const Expr& a, const Expr& b) { return a && b ? ir::equal(a, b) : a == b; }

bool includes(const Masks& all, const Masks& some) {
  return std::ranges::all_of(some, [&](const Expr& mask) { return contains(all, mask); });
}

}  // namespace

Expr OnlineTotals::add(const Expr& original, const std::vector<ir::Loop>& rows, const std::vector<ir::Loop>& column) {
  rows_ = rows;
  if (is_unfinished(original->extent())) return nullptr;
  const Expr reduction = in_common_terms(original);
  const MaskedTerm masked = masked_term(reduction, [&](const Expr& mask) {
    return !has_reduction(mask) && !is_unfinished(mask) && loops_used(mask, column).empty();
  });

  const std::vector<Expr> known = scores_of(sweep_);
  const auto is_known = [&](const Expr& expr) {
    return std::ranges::any_of(known, [&](const Expr& score) { return ir::equal(score, expr); });
  };
  if (!known.empty() && !ir::any_node(masked.term, is_known)) return nullptr;

  Expr value;
  if (reduction->op == Op::Sum) {
    value = add_sum(reduction, masked, column);
  } else if (!is_unfinished(masked.term)) {
    const bool keeps_order = reduction->op == Op::MaxOver || reduction->op == Op::MinOver;
    const Scaled scaled = keeps_order ? as_scaled(masked.term) : Scaled{masked.term};
    value = sweep_.totals[insert({.op = reduction->op, .term = scaled.core}, masked.masks)].name;
    if (keeps_order) value = scaled.with_core(value);
  }
  if (known.empty()) return value;

  double columns = 0;
  for (const Total& total : sweep_.totals)
    columns += total.operand ? static_cast<double>(Bounds(*program_).most(total.column.extent)) : 0;
  const auto is_wide = [](const Total& total) { return total.operand != nullptr; };
  const auto bounds_axis = [&](const Expr& mask) {
    return mask->op == Op::Less && is_index(mask->operands[0], reduction->id);
  };
  const bool fits = (columns <= kMostColumnsInBlock || std::ranges::count_if(sweep_.totals, is_wide) == 1) &&
                    scores_of(sweep_).size() <= kMostScores && std::ranges::any_of(common_masks(), bounds_axis);
  return fits ? value : nullptr;
}

Sweep OnlineTotals::finish(Nest stores) const {
  Sweep sweep = sweep_;
  sweep.nest = std::move(stores);
  sweep.masks = common_masks();
  for (size_t i = 0; i < masks_.size(); ++i) {
    Masks own = masks_[i];
    std::erase_if(own, [&](const Expr& mask) { return contains(sweep.masks, mask); });
    Total& total = sweep.totals[i];
    // A peak's exponential is zero by itself where the peak is masked.
    if (total.peak < 0 || !is_number(total.term, 1))
      total.term = choose(all_of(own), total.term, neutral_term(total.op));
  }
  for (const Expr& mask : wanted_rows(sweep.nest)) {
    if (!contains(sweep.masks, mask)) sweep.masks.push_back(mask);
  }
  Bounds bounds(*program_);
  bounds.bind(rows_);
  sweep.axis.extent = ir::integer(plan::kMaxExtent);
  for (const Expr& mask : sweep.masks) {
    if (mask->op != Op::Less || !is_index(mask->operands[0], sweep.axis.index)) continue;
    const Expr& end = mask->operands[1];
    const Expr length = ir::is_size_expr(end) ? end : ir::integer(bounds.most(end));
    if (std::pair(bounds.most(length), length != end) < std::pair(bounds.most(sweep.axis.extent), true))
      sweep.axis.extent = length;
  }
  if (const std::vector<Expr> scores = scores_of(sweep); !scores.empty())
    sweep.type = operand_type_of(*program_, scores[0]).value_or(sweep.type);
  return sweep;
}

bool OnlineTotals::is_unfinished(const Expr& expr) const {
  return ir::any_node(expr, [&](const Expr& node) { return node->op == Op::Read && names_.contains(node->id); });
}

// Along the sweep's axis, and with one index for all depths of a length, so that equal scores look equal.
Expr OnlineTotals::in_common_terms(const Expr& reduction) {
  const auto along = [](const Expr& expr, int index) {
    return ir::reduce(expr->op, index, expr->extent(), ir::substitute(expr->term(), {{expr->id, ir::index(index)}}));
  };
  const Expr term = ir::rewrite(reduction->term(), [&](const Expr& expr) {
    if (!ir::is_reduction(expr->op)) return expr;
    auto depth =
        std::ranges::find_if(depths_, [&](const ir::Loop& own) { return same_value(own.extent, expr->extent()); });
    if (depth == depths_.end()) depth = depths_.insert(depth, program_->add_loop(expr->extent()));
    return along(expr, depth->index);
  });
  return along(ir::with_operands(reduction, {reduction->extent(), term}), sweep_.axis.index);
}

Expr OnlineTotals::add_sum(const Expr& reduction, const MaskedTerm& masked, const std::vector<ir::Loop>& column) {
  Factored factored;
  if (!take_factors(masked.term, factored)) return nullptr;
  const std::vector<Expr>& factors = factored.factors;
  const Difference& exponent = factored.exponent;
  const auto has_column = [&](const Expr& expr) { return !loops_used(expr, column).empty(); };
  const auto inner = [&](bool has_scores) {
    return product_of(factors,
                      [&](const Expr& e) { return varies(e) && !has_column(e) && has_reduction(e) == has_scores; });
  };
  Total total{.term = inner(true) * inner(false)};
  if (!column.empty()) {
    total.operand = product_of(factors, [&](const Expr& e) { return varies(e) && has_column(e); });
    total.column = column[0];
  }
  Expr outer = with_constants_folded(product_of(factors, [&](const Expr& e) { return !varies(e); }));
  if (!exponent.varying) {
    // A row without terms may well have an infinite factor.
    const Expr sum = sweep_.totals[insert(total, masked.masks)].name;
    const Expr value = outer->op == Op::Real ? sum * outer : choose(equals(sum, zero()), zero(), sum * outer);
    return choose(factored.condition, value, zero());
  }

  const Scaled scaled = as_scaled(with_constants_folded(exponent.varying));
  total.peak = insert({.op = Op::MaxOver, .term = scaled.core, .rate = scaled.rate}, masked.masks);
  const Total peak = sweep_.totals[total.peak];
  const Expr reached = scaled.with_core(peak.shift);
  outer = outer * ir::unary(Op::Exp, exponent.fixed ? reached - with_constants_folded(exponent.fixed) : reached);
  const Expr is_empty = masked.has_gaps ? equals(peak.name, neutral_term(Op::MaxOver))
                                        : Bounds(*program_).simplify(less(reduction->extent(), ir::integer(1)));
  const Expr sum = sweep_.totals[insert(total, masked.masks)].name;
  return choose(factored.condition, sum * choose(is_empty, zero(), outer), zero());
}

// False where a factor varies and needs an unfinished total, other than in an exponential.
bool OnlineTotals::take_factors(const Expr& term, Factored& out) const {
  auto& [factors, exponent, condition] = out;
  for (const Expr& factor : factors_of(term)) {
    // A bare exponential of a score is shifted too, since it would soon overflow 16 bits.
    const bool is_bare = factor->op == Op::Exp && ir::is_reduction(as_scaled(factor->operands[0]).core->op);
    if (!varies(factor) || (!is_bare && !is_unfinished(factor))) {
      factors.push_back(factor);
    } else if (factor->op == Op::Cast && is_half(factor->cast_type)) {
      // The product rounds it in any case, though under another scale.
      if (!take_factors(factor->operands[0], out)) return false;
    } else if (factor->op == Op::Where && !varies(factor->operands[0])) {
      const bool keeps_first = is_number(factor->operands[2], 0);
      if (!keeps_first && !is_number(factor->operands[1], 0)) return false;
      condition = both(condition, keeps_first ? factor->operands[0] : negated(factor->operands[0]));
      if (!take_factors(factor->operands[keeps_first ? 1 : 2], out)) return false;
    } else if (const auto own = factor->op == Op::Exp ? as_difference(factor->operands[0]) : std::nullopt) {
      exponent = {plus(exponent.varying, own->varying), plus(exponent.fixed, own->fixed)};
    } else {
      return false;
    }
  }
  return true;
}

std::optional<OnlineTotals::Difference> OnlineTotals::as_difference(const Expr& expr) const {
  const Expr minus_one = ir::real(-1, expr->type);
  if (!varies(expr)) return Difference{nullptr, expr * minus_one};
  if (!is_unfinished(expr)) return Difference{expr, nullptr};
  const auto scaled = [&](const Expr& value, const Expr& factor) -> std::optional<Difference> {
    const auto own = varies(factor) || is_unfinished(factor) ? std::nullopt : as_difference(value);
    return own ? std::optional(Difference{times(own->varying, factor), times(own->fixed, factor)}) : std::nullopt;
  };
  if (expr->operands.size() != 2) return std::nullopt;
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands[1];
  if (expr->op == Op::Mul) return varies(a) ? scaled(a, b) : scaled(b, a);
  if (expr->op == Op::Div) return scaled(a, ir::real(1, expr->type) / b);
  if (expr->op != Op::Add && expr->op != Op::Sub) return std::nullopt;
  const auto first = as_difference(a);
  const auto second = expr->op == Op::Add ? as_difference(b) : scaled(b, minus_one);
  if (!first || !second) return std::nullopt;
  return Difference{plus(first->varying, second->varying), plus(first->fixed, second->fixed)};
}

int OnlineTotals::insert(Total total, const Masks& masks) {
  size_t number = 0;
  const auto is_equal = [&](const Total& own) {
    return own.op == total.op && own.peak == total.peak && ir::equal(own.term, total.term) &&
           is_same(own.operand, total.operand) && (own.rate == total.rate || own.rate == 0 || total.rate == 0) &&
           includes(masks, masks_[number]) && includes(masks_[number], masks);
  };
  while (number < masks_.size() && !is_equal(sweep_.totals[number])) ++number;
  if (number == masks_.size()) {
    total.name = new_name(ir::is_arg_reduction(total.op) ? ElementType::I64 : ElementType::F32,
                          total.operand ? joined(rows_, {total.column}) : rows_);
    sweep_.totals.push_back(total);
    masks_.push_back(masks);
  }
  if (Total& own = sweep_.totals[number]; total.rate > 0 && !own.shift) {
    own.rate = total.rate;
    own.shift = new_name(ElementType::F32, rows_);
  }
  return static_cast<int>(number);
}

// Of a temporary that nothing writes, and so takes no room.
Expr OnlineTotals::new_name(ElementType type, const std::vector<ir::Loop>& loops) {
  const int tensor = program_->add_temporary("total", type, extents_of(loops));
  names_.insert(tensor);
  return program_->read(tensor, indices_of(loops));
}

Masks OnlineTotals::common_masks() const {
  Masks common;
  for (const Masks& some : masks_) {
    for (const Expr& mask : some) {
      const bool is_new = std::ranges::none_of(common, [&](const Expr& own) { return ir::equal(own, mask); });
      if (is_new && std::ranges::all_of(masks_, [&](const Masks& own) { return contains(own, mask); }))
        common.push_back(mask);
    }
  }
  return common;
}

// The bounds on rows without which no store uses a total, as in `where(i < length[a], total, 0)`.
Masks OnlineTotals::wanted_rows(const Nest& stores) const {
  std::optional<Masks> wanted;
  for (const Phase& phase : stores.phases) {
    for (const Store& store : phase.stores) {
      const Expr& value = store.value;
      if (value->op != Op::Where || is_unfinished(value->operands[2])) return {};
      const Masks own = masks_of(value->operands[0]);
      if (!wanted) wanted = own;
      std::erase_if(*wanted, [&](const Expr& mask) {
        return !orders_integers(mask) || is_unfinished(mask) || !loops_used(mask, phase.spread).empty() ||
               !contains(own, mask);
      });
    }
  }
  return wanted.value_or(Masks{});
}

}  // namespace tilewright::planning
