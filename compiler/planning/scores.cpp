#include "compiler/planning/scores.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

ir::Predicate uses(int index) {
  return [index](const Expr& expr) { return ir::uses_index(expr, index); };
}

// Tries one choice of the column.
class Matcher {
 public:
  Matcher(const Program& program, const Lets& lets, MatchedTotal total)
      : program_(program), lets_(lets), total_(std::move(total)), axis_(total_.reduction->id), bounds_(program) {
    bounds_.bind(joined(total_.loops, {{axis_, total_.reduction->extent()}}));
  }

  std::optional<MatchedTotal> match() {
    const Expr term = bounds_.simplify(total_.reduction->term());
    auto [weight, operand] = total_.column < 0 ? std::pair(term, ir::real(1, term->type)) : apart_from_column(term);
    weight = with_scores(weight);
    if (!weight || !type_ || has_reduction(operand)) return std::nullopt;
    const Expr keyed = product_of(factors_of(operand), uses(axis_));
    if (total_.column >= 0 && half_type_of(program_, keyed) != type_) return std::nullopt;
    total_.reduction = ir::with_operands(total_.reduction, {total_.reduction->extent(), weight * operand});
    return total_;
  }

 private:
  std::pair<Expr, Expr> apart_from_column(const Expr& term) const {
    const ir::Predicate has_column = uses(total_.column);
    for (int kept = 1; kept <= 2 && term->op == Op::Where && !has_column(term->operands[0]); ++kept) {
      if (!is_number(term->operands[3 - kept], 0)) continue;
      std::vector<Expr> operands = term->operands;
      const auto [weight, operand] = apart_from_column(operands[kept]);
      operands[kept] = weight;
      return {ir::with_operands(term, operands), operand};
    }
    const std::vector<Expr> factors = factors_of(term);
    return {product_of(factors, std::not_fn(has_column)), product_of(factors, has_column)};
  }

  // Anything else would be computed again for each value of a loop.
  bool differs_everywhere(const Expr& expr) {
    return ir::uses_index(expr, axis_) && std::ranges::all_of(total_.loops, [&](const ir::Loop& loop) {
             return loop.index == total_.column || bounds_.most(loop.extent) <= 1 || ir::uses_index(expr, loop.index);
           });
  }

  // Null where a reduction that is no score remains.
  Expr with_scores(const Expr& root) {
    bool failed = false;
    const Expr result = ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (ir::is_reduction(expr->op)) {
        const Expr score = as_score(expr);
        failed = failed || !score;
        return score ? score : expr;
      }
      if (expr->op != Op::Read) return nullptr;
      failed = failed || has_reduction(expr);
      return lets_.contains(expr->id) && differs_everywhere(expr) ? with_let(expr) : expr;
    });
    return failed || node_count(result) > kMaxFusedNodes ? nullptr : result;
  }

  // A let without scores stays where it is.
  Expr with_let(const Expr& read) {
    if (const auto known = opened_.find(read); known != opened_.end()) return known->second;
    const Expr value = with_scores(bounds_.simplify(written_out(program_, lets_.at(read->id), read, bounds_)));
    const bool has_scores = value && has_reduction(value);
    if (has_scores) total_.lets.insert(read->id);
    return opened_[read] = has_scores ? value : read;
  }

  Expr as_score(const Expr& sum) {
    if (sum->op != Op::Sum || sum->type != ElementType::F32 || sum->reduction_depth > 1 ||
        !ir::is_size_expr(sum->extent()) || !differs_everywhere(sum)) {
      return nullptr;
    }
    Bounds inside = bounds_;
    inside.bind({sum->id, sum->extent()});
    const std::vector<Expr> factors = factors_of(inside.simplify(sum->term()));
    const auto side = [&](bool is_keyed) {
      return product_of(factors, [&](const Expr& e) { return uses(sum->id)(e) && uses(axis_)(e) == is_keyed; });
    };
    if (is_number(side(false), 1) || is_number(side(true), 1)) return nullptr;
    const Expr score = ir::with_operands(sum, {sum->extent(), side(false) * side(true)});
    const auto type = operand_type_of(program_, score);
    if (!type || (type_ && type_ != type)) return nullptr;
    type_ = type;
    return score * product_of(factors, std::not_fn(uses(sum->id)));
  }

  const Program& program_;
  const Lets& lets_;
  MatchedTotal total_;
  int axis_;
  Bounds bounds_;
  std::optional<ElementType> type_;
  ir::ExprMap<Expr> opened_;
};

// With heads side by side in one loop, as `f / 64` shows them, the column is the place within a head.
std::optional<MatchedTotal> with_column_in_group(Program& program, MatchedTotal total, size_t position) {
  const ir::Loop whole = total.loops[position];
  int64_t length = 0;
  ir::for_each_node(total.reduction, [&](const Expr& e) { length = group_length(e, whole.index).value_or(length); });
  const int64_t extent = constant_of(whole.extent).value_or(1);
  if (length == 0 || extent % length != 0) return std::nullopt;
  const std::vector<ir::Loop> loops = program.loops_over({ir::integer(extent / length), ir::integer(length)});
  const std::vector<Expr> at = indices_of(loops);
  total.reduction = ir::substitute(with_group(total.reduction, whole.index, length, at[0], at[1]),
                                   {{whole.index, at[0] * length + at[1]}});
  total.loops.insert(total.loops.erase(total.loops.begin() + position), loops.begin(), loops.end());
  total.origins[loops[0].index] = ir::index(whole.index) / length;
  total.origins[loops[1].index] = ir::index(whole.index) % length;
  total.column = loops[1].index;
  return total;
}

}  // namespace

std::optional<MatchedTotal> match_total(Program& program, const Lets& lets, const Expr& reduction,
                                        const std::vector<ir::Loop>& loops) {
  if (reduction->term()->type != ElementType::F32 || has_reduction(reduction->extent())) return std::nullopt;
  MatchedTotal plain{reduction, loops};
  for (const ir::Loop& loop : loops) plain.origins[loop.index] = ir::index(loop.index);

  // Of two products in a row either can be the score. The narrower result is the one that fits in registers.
  std::multimap<int64_t, MatchedTotal> by_width = {{kMostColumns + 1, plain}};
  for (size_t position = loops.size(); reduction->op == Op::Sum && position-- > 0;) {
    MatchedTotal whole = plain;
    whole.column = loops[position].index;
    for (const auto& total : {std::optional(whole), with_column_in_group(program, plain, position)}) {
      if (!total) continue;
      const Expr& extent = std::ranges::find(total->loops, total->column, &ir::Loop::index)->extent;
      const int64_t width = Bounds(program).most(extent);
      if (width > 1 && width <= kMostColumns && !ir::uses_index(reduction->extent(), loops[position].index))
        by_width.emplace(width, *total);
    }
  }
  for (const auto& [width, total] : by_width) {
    if (auto matched = Matcher(program, lets, total).match()) return matched;
  }
  return std::nullopt;
}

std::optional<ElementType> operand_type_of(const Program& program, const Expr& score) {
  const auto first = half_type_of(program, score->term()->operands[0]);
  const auto second = half_type_of(program, score->term()->operands[1]);
  return first && second && first != second ? std::nullopt : first ? first : second;
}

}  // namespace tilewright::planning
