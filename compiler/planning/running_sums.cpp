#include "compiler/planning/running_sums.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/recurrences.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// The terms that count have `edge <= index`, or `index < edge`.
struct TermLimit {
  Expr edge;
  bool is_lower = false;
};

class RunningSumMatcher {
 public:
  RunningSumMatcher(const Program& program, const Expr& reduction, const ir::Loop& along)
      : program_(program),
        reduction_(reduction),
        along_(along),
        index_(ir::index(reduction->id)),
        term_(reduction->term()),
        masks_(masks_of(in_range({index_}, {reduction->extent()}))) {}

  std::optional<RunningSum> match() {
    take_masks();
    const Expr scale = take_scale();
    if (const int64_t shift = drift(); shift != 0) {
      if (reduction_->op == Op::Sum) end_with_tensors();
      count_as(index_ - ir::index(along_.index) * shift);
    }
    if (std::ranges::count_if(masks_, [&](const Expr& mask) { return moves(mask); }) != 1) return std::nullopt;
    const auto moving = std::ranges::find_if(masks_, [&](const Expr& mask) { return moves(mask); });
    if (!limit_of(*moving)) return std::nullopt;
    if (slope(limit_of(*moving)->edge, along_.index) == -1) count_as(ir::integer(0) - index_);
    const TermLimit limit = *limit_of(*moving);
    masks_.erase(moving);

    Expr first = take_fixed_edge(true);
    Expr end = take_fixed_edge(false);
    if (!(limit.is_lower ? end : first)) return std::nullopt;
    if (!first || !end) {
      if (slope(limit.edge, along_.index) != 1) return std::nullopt;
      const Expr reach = at(limit.edge, limit.is_lower ? ir::integer(0) : along_.extent - 1);
      Expr length = Linear(limit.is_lower ? end - reach : reach - first).expr();
      // A sum that stops short of its own element runs on to the end all the same, in step with its reader.
      if (same_value(length, along_.extent) || same_value(length, along_.extent - 1)) length = along_.extent;
      (limit.is_lower ? first : end) = limit.is_lower ? end - length : first + length;
    }
    first = Linear(first).expr();
    if (!is_number(first, 0)) count_as(index_ + first);
    return RunningSum{{reduction_->id, Linear(end - first).expr()},
                      choose(all_of(masks_), term_, over_nothing(reduction_)),
                      Linear(limit.edge - first).expr(),
                      limit.is_lower,
                      scale};
  }

 private:
  bool moves(const Expr& expr) const { return ir::uses_index(expr, along_.index); }
  bool varies(const Expr& expr) const { return ir::uses_index(expr, reduction_->id); }
  Expr at(const Expr& expr, const Expr& place) const { return ir::substitute(expr, {{along_.index, place}}); }

  bool is_neutral(const Expr& fill) const {
    const bool is_negated = fill->op == Op::Neg && fill->operands[0]->op == Op::Real;
    return ir::equal(is_negated ? ir::real(-fill->operands[0]->real, fill->type) : fill, over_nothing(reduction_));
  }

  // Only the conditions that move leave the term.
  void take_masks() {
    Masks found;
    Expr rest = reduction_->op == Op::Sum ? without_guards(term_, found) : term_;
    while (rest->op == Op::Where && (is_neutral(rest->operands[1]) || is_neutral(rest->operands[2]))) {
      const int kept = is_neutral(rest->operands[2]) ? 1 : 2;
      found = joined(found, masks_of(kept == 1 ? rest->operands[0] : negated(rest->operands[0])));
      rest = Expr(rest->operands[kept]);
    }
    if (std::ranges::none_of(found, [&](const Expr& mask) { return moves(mask); })) return;
    term_ = rest;
    masks_ = joined(masks_, found);
  }

  Expr take_scale() {
    Expr scale = ir::number(1, term_->type);
    while (reduction_->op == Op::Sum && is_float(term_->type) && (term_->op == Op::Mul || term_->op == Op::Div)) {
      const int side = term_->op == Op::Mul && !varies(term_->operands[0]) ? 0 : 1;
      const Expr factor = term_->operands[side];
      if (varies(factor) || !moves(factor)) break;
      scale = term_->op == Op::Mul ? scale * factor : scale / factor;
      term_ = Expr(term_->operands[1 - side]);
    }
    return scale;
  }

  // The terms by which the positions that are read move on with each element, as 1 in `x[j + r]`.
  int64_t drift() const {
    int64_t found = 0;
    ir::for_each_node(term_, [&](const Expr& read) {
      for (const Expr& position : is_read(read) ? read->operands : std::vector<Expr>()) {
        const int64_t step = slope(position, reduction_->id).value_or(0);
        const int64_t shift = slope(position, along_.index).value_or(0);
        if (step != 0 && (shift == step || shift == -step)) found = shift / step;
      }
    });
    return found;
  }

  // In `sum[r < n](x[j + r])` the terms end where `x` does, before the bound.
  void end_with_tensors() {
    for (const Expr& read : factor_reads(term_)) {
      for (const Expr& inside : masks_of(in_range(read->operands, program_.tensor(read->id).shape))) {
        if (!varies(inside) || !moves(inside) || has_read(inside)) continue;
        for (Expr& mask : masks_) {
          if (!orders_integers(mask) || moves(mask) || has_read(mask) || !varies(mask)) continue;
          const Expr overhang = Linear(slack_of(inside) - slack_of(mask)).expr();
          const Expr most = at_its_greatest(overhang, overhang, {along_});
          const bool ends = slope(slack_of(mask), reduction_->id) == -1;
          if (ends && most && !varies(most) && Bounds(program_).of(Linear(most).expr()).max <= 0) mask = inside;
        }
      }
    }
  }

  // Writes `old_index`, which is in terms of the new one, for the index.
  void count_as(const Expr& old_index) {
    const std::map<int, Expr> renamed = {{reduction_->id, old_index}};
    const auto changed = [&](const Expr& root) {
      return replace_outermost(root, [&](const Expr& expr) -> Expr {
        if (!varies(expr)) return expr;
        if (orders_integers(expr) && is_of_positions(expr))
          return ir::binary(Op::LessEqual, ir::integer(0), slack_of(ir::substitute(expr, renamed)));
        const bool is_linear = expr->type == ElementType::I64 && slope(expr, reduction_->id);
        return is_linear ? Linear(ir::substitute(expr, renamed)).expr() : nullptr;
      });
    };
    term_ = changed(term_);
    for (Expr& mask : masks_) mask = changed(mask);
  }

  // Whether the sides of a comparison may be subtracted without wrapping.
  bool is_of_positions(const Expr& order) const {
    constexpr int64_t kUnwrappedPosition = int64_t{1} << 40;
    return std::ranges::all_of(order->operands, [&](const Expr& side) {
      return slope(side, reduction_->id) && Bounds(program_).of(side).within({-kUnwrappedPosition, kUnwrappedPosition});
    });
  }

  std::optional<TermLimit> limit_of(const Expr& mask) const {
    if (!orders_integers(mask) || !is_of_positions(mask)) return std::nullopt;
    const Expr slack = slack_of(mask);
    if (slope(slack, reduction_->id) == 1) return TermLimit{Linear(index_ - slack).expr(), true};
    if (slope(slack, reduction_->id) == -1) return TermLimit{Linear(slack + index_ + 1).expr(), false};
    return std::nullopt;
  }

  Expr take_fixed_edge(bool is_lower) {
    for (auto mask = masks_.begin(); mask != masks_.end(); ++mask) {
      const auto limit = limit_of(*mask);
      if (!limit || limit->is_lower != is_lower || !ir::is_size_expr(limit->edge)) continue;
      masks_.erase(mask);
      return limit->edge;
    }
    return nullptr;
  }

  const Program& program_;
  Expr reduction_;
  ir::Loop along_;
  Expr index_;
  Expr term_;
  Masks masks_;  // All hold for the terms that count.
};

}  // namespace

std::optional<RunningSum> match_running_sum(const Program& program, const Expr& reduction, const ir::Loop& along) {
  return RunningSumMatcher(program, reduction, along).match();
}

}  // namespace tilewright::planning
