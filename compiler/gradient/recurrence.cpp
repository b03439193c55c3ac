#include "compiler/gradient/recurrence.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/signature.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

void add_terms(ir::ExprMap<uint64_t>& terms, const Expr& expr, uint64_t sign, int depth = 0) {
  constexpr int kDeepest = 12;
  if (expr->op == Op::Integer) {
    terms[ir::integer(1)] += sign * expr->integer;
  } else if ((expr->op == Op::Add || expr->op == Op::Sub || expr->op == Op::Neg) && depth < kDeepest) {
    if (expr->op != Op::Neg) add_terms(terms, expr->operands[0], sign, depth + 1);
    add_terms(terms, expr->operands.back(), expr->op == Op::Add ? sign : -sign, depth + 1);
  } else {
    terms[expr] += sign;
  }
}

std::optional<int64_t> constant_gap(const Expr& a, const Expr& b) {
  ir::ExprMap<uint64_t> terms;
  add_terms(terms, sub(a, b), 1);
  const auto gap = static_cast<int64_t>(terms[ir::integer(1)]);
  terms.erase(ir::integer(1));
  const bool is_constant = std::ranges::all_of(terms, [](const auto& term) { return term.second == 0; });
  return is_constant && gap > -plan::kMaxExtent && gap < plan::kMaxExtent ? std::optional(gap) : std::nullopt;
}

Expr either(const Expr& a, const Expr& b) { return a ? ir::binary(Op::Or, a, b) : b; }

std::optional<int64_t> growth_along(const Expr& expr, int index) {
  return constant_gap(ir::substitute(expr, {{index, add(ir::index(index), ir::integer(1))}}), expr);
}

// Whether a term uses two indices only through their sum.
bool slides(const Expr& term, int a, int b) {
  const Expr rest = replace_outermost(term, [&](const Expr& expr) -> Expr {
    const auto growth = expr->type == ElementType::I64 ? growth_along(expr, a) : std::nullopt;
    return growth && growth == growth_along(expr, b) ? ir::integer(0) : nullptr;
  });
  return !ir::uses_index(rest, a) && !ir::uses_index(rest, b);
}

// The reduction of the terms so far and one more. Of equal ones the first counts, which in a suffix is the new one.
Expr with_term(Op op, const Expr& before, const Expr& term, const Expr& is_only, bool is_suffix) {
  if (op == Op::Sum) return add(before, term);
  if (op == Op::Product) return mul(ir::where(is_only, ir::number(1, term->type), before), term);
  const Expr& low = op == Op::MaxOver ? term : before;
  const Expr& high = op == Op::MaxOver ? before : term;
  const auto is_nan = [](const Expr& value) { return ir::binary(Op::NotEqual, value, value); };
  const Expr wins = is_suffix ? either(is_nan(term), ir::binary(Op::LessEqual, high, low))
                              : either(ir::binary(Op::And, is_nan(term), same(before, before)), less(high, low));
  return ir::where(either(is_only, wins), term, before);
}

// In a term `exp(f[r] - peak[j]) * w[r]`, as of a running log-sum-exp, the read of a maximum that grows as the sum
// does.
Expr peak_in(const Builder& builder, const Expr& sum, int index) {
  const auto moves = [&](const Expr& expr) { return ir::uses_index(expr, index); };
  Expr factor = sum->term();
  while (factor->op == Op::Mul && moves(factor->operands[0]) != moves(factor->operands[1]))
    factor = Expr(factor->operands[moves(factor->operands[0]) ? 0 : 1]);
  if (sum->op != Op::Sum || factor->op != Op::Exp || factor->operands[0]->op != Op::Sub) return nullptr;
  const Expr& peak = factor->operands[0]->operands[1];
  const ir::Statement* definition = peak->op == Op::Read ? builder.definition_of(peak->id) : nullptr;
  if (!definition || definition->value->op != Op::MaxOver || !as_running(builder, *definition)) return nullptr;
  const Expr count = at_indices(definition->value->extent(), definition->loops, peak->operands);
  const bool matches = constant_gap(count, sum->extent()) == 0 && !ir::uses_index(peak, sum->id) &&
                       std::ranges::count_if(peak->operands, moves) == 1 && !moves(factor->operands[0]->operands[0]);
  return matches ? peak : nullptr;
}

}  // namespace

std::optional<ir::Statement> as_running(const Builder& builder, const ir::Statement& definition) {
  const Expr& reduction = definition.value;
  if (definition.kind != ir::Statement::Kind::Define || !ir::is_reduction(reduction->op) ||
      ir::is_arg_reduction(reduction->op) || reduction->extent()->free_indices.size() != 1) {
    return std::nullopt;
  }
  const ir::Loop along = ir::loops_used(reduction->extent(), definition.loops).at(0);
  const Expr turn = ir::index(along.index);
  const Expr one = ir::integer(1);
  const Expr mirrored = sub(sub(along.extent, one), turn);
  const bool is_suffix = growth_along(reduction->extent(), along.index) == -1;
  const int64_t first_count = constant_gap(reduction->extent(), is_suffix ? mirrored : turn).value_or(-1);
  const Expr peak = first_count == 1 && !is_suffix ? peak_in(builder, reduction, along.index) : nullptr;
  const bool keeps_terms = is_suffix ? slides(reduction->term(), reduction->id, along.index)
                                     : peak || !ir::uses_index(reduction->term(), along.index);
  if ((first_count != 0 && first_count != 1) || !keeps_terms) return std::nullopt;
  const Expr newest = is_suffix ? ir::integer(0) : first_count == 1 ? turn : sub(turn, one);
  const Expr position = is_suffix ? mirrored : turn;
  const Expr term =
      ir::substitute(ir::substitute(reduction->term(), {{reduction->id, newest}}), {{along.index, position}});
  const Expr own = ir::substitute(builder.read(definition.target, definition.indices), {{along.index, position}});
  Expr before = ir::substitute(own, {{along.index, sub(turn, one)}});
  if (peak) {
    // The sum so far fades as the peak grows, and is nothing while that is -inf.
    const Expr old = ir::substitute(peak, {{along.index, sub(turn, one)}});
    const Expr has_terms = ir::binary(Op::And, less(ir::integer(0), turn), less(ir::real(-INFINITY, old->type), old));
    before = only_if(has_terms, mul(before, ir::unary(Op::Exp, sub(old, peak))));
  }
  Expr value = with_term(reduction->op, before, term, same(turn, ir::integer(1 - first_count)), is_suffix);
  // Only the derivative counts, so any constant stands for the result over no terms.
  if (first_count == 0) value = only_if(less(ir::integer(0), turn), value);
  return ir::Statement{ir::Statement::Kind::Assign, definition.target, definition.loops, own->operands, value};
}

std::optional<Recurrence> Recurrence::of(const Builder& builder, const ir::Statement& loop) {
  Recurrence found(builder, loop);
  for (const ir::Loop& along : loop.loops) {
    const auto position = std::ranges::find(loop.indices, std::vector{along.index},
                                            [](const Expr& index) { return index->free_indices; });
    if (position == loop.indices.end() || !ir::is_size_expr(along.extent)) return std::nullopt;
    const Expr first = ir::substitute(*position, {{along.index, ir::integer(0)}});
    const int64_t direction = growth_along(*position, along.index).value_or(0);
    if (std::abs(direction) != 1 || !ir::is_size_expr(first)) return std::nullopt;
    found.motions_.push_back({static_cast<size_t>(position - loop.indices.begin()), first, direction});
  }
  for (size_t axis = 0; axis < loop.indices.size(); ++axis) {
    if (!found.moves_along(axis) && !ir::is_size_expr(loop.indices[axis])) return std::nullopt;
  }
  const auto reduces_target = [&](const Expr& expr) {
    return ir::is_reduction(expr->op) && ir::reads_tensor(expr, loop.target);
  };
  return ir::any_node(loop.value, reduces_target) ? std::nullopt : std::optional(found);
}

bool Recurrence::moves_along(size_t axis) const { return std::ranges::count(motions_, axis, &Motion::axis) > 0; }

Expr Recurrence::turn_of(size_t loop, const std::vector<Expr>& element) const {
  const auto& [axis, first, direction] = motions_[loop];
  if (direction < 0) return sub(first, element[axis]);
  return constant_gap(first, ir::integer(0)) == 0 ? element[axis] : sub(element[axis], first);
}

std::optional<int64_t> Recurrence::lag_of(size_t loop, const std::vector<Expr>& element) const {
  return constant_gap(ir::index(loop_.loops[loop].index), turn_of(loop, element));
}

bool Recurrence::has_fixed_lags(const std::vector<Expr>& element) const {
  for (size_t axis = 0; axis < element.size(); ++axis) {
    const std::optional<int64_t> gap = constant_gap(element[axis], loop_.indices[axis]);
    if (moves_along(axis) ? !gap : gap != 0) return false;
  }
  return true;
}

// Whether the element's turn comes before this one. For one that has no turn, its first value is also its last.
Expr Recurrence::is_earlier(const std::vector<Expr>& element) const {
  Expr result = ir::boolean(false);
  for (size_t loop = motions_.size(); loop-- > 0;) {
    const Expr turn = turn_of(loop, element);
    const Expr now = ir::index(loop_.loops[loop].index);
    if (const auto lag = lag_of(loop, element)) {
      result = *lag == 0 ? result : ir::boolean(*lag > 0);
    } else if (result->op == Op::Integer) {
      result = ir::binary(result->integer != 0 ? Op::LessEqual : Op::Less, turn, now);
    } else {
      result = either(less(turn, now), ir::binary(Op::And, same(turn, now), result));
    }
  }
  return result;
}

Expr Recurrence::value(int initial) const {
  const Expr own = builder_->read(loop_.target, loop_.indices);
  return ir::rewrite(
      loop_.kind == ir::Statement::Kind::Accumulate ? add(own, loop_.value) : loop_.value, [&](const Expr& expr) {
        if (!is_read_of(expr, loop_.target)) return expr;
        const Expr first = initial < 0 ? ir::number(0, expr->type) : builder_->read(initial, expr->operands);
        const Expr is_written = is_earlier(expr->operands);
        if (is_written->op == Op::Integer) return is_written->integer != 0 ? expr : first;
        return ir::where(is_written, expr, first);
      });
}

Expr Recurrence::leaves_alone(const std::vector<Expr>& element) const {
  const std::vector<Expr>& shape = builder_->op.tensors[loop_.target].shape;
  Expr is_missed;
  for (size_t loop = 0; loop < motions_.size(); ++loop) {
    const auto& [axis, first, direction] = motions_[loop];
    const Expr& extent = loop_.loops[loop].extent;
    const Expr edge = direction > 0 ? ir::integer(0) : sub(shape[axis], ir::integer(1));
    if (constant_gap(first, edge) == 0 && constant_gap(extent, shape[axis]) == 0) continue;
    const Expr turn = turn_of(loop, element);
    is_missed = either(either(is_missed, less(turn, ir::integer(0))), ir::binary(Op::LessEqual, extent, turn));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!moves_along(axis)) is_missed = either(is_missed, ir::binary(Op::NotEqual, element[axis], loop_.indices[axis]));
  }
  return is_missed;
}

ir::Statement Recurrence::backwards(Builder& builder, int adjoints, const std::vector<Scatter>& slopes) const {
  ir::Statement result{ir::Statement::Kind::Assign, adjoints, builder.loops_over(ir::extents_of(loop_.loops))};
  // Loops whose turns do not depend on each other keep their direction.
  std::vector<Expr> turns = ir::indices_of(result.loops);
  for (size_t loop = 0; loop < turns.size(); ++loop) {
    if (std::ranges::any_of(slopes, [&](const Scatter& slope) { return lag_of(loop, slope.indices) != 0; }))
      turns[loop] = sub(sub(result.loops[loop].extent, ir::integer(1)), turns[loop]);
  }
  const Expr own = builder.read(adjoints, loop_.indices);
  const auto share_of = [&](const Scatter& slope) {
    return only_if_all(slope.adjoint.masks, mul(slope.adjoint.value, own));
  };

  if (std::ranges::all_of(slopes, [&](const Scatter& slope) { return has_fixed_lags(slope.indices); })) {
    // Each element gathers from the turns that read it, which makes a scan again.
    result.value = at_indices(own, loop_.loops, turns);
    result.indices = result.value->operands;
    for (const Scatter& slope : slopes) {
      std::vector<Expr> later = turns;
      std::vector<Expr> exists;
      for (size_t loop = 0; loop < turns.size(); ++loop) {
        const int64_t lag = lag_of(loop, slope.indices).value_or(0);
        if (lag == 0) continue;
        const Expr turn = ir::index(result.loops[loop].index);
        later[loop] = add(turns[loop], ir::integer(lag));
        exists.push_back(lag > 0 ? less(ir::integer(lag - 1), turn)
                                 : less(add(turn, ir::integer(-lag)), result.loops[loop].extent));
      }
      result.value = add(result.value, only_if_all(exists, at_indices(share_of(slope), loop_.loops, later)));
    }
    return result;
  }

  // Otherwise each turn adds to the elements that it read, one after another.
  result.kind = ir::Statement::Kind::Accumulate;
  result.indices = slopes[0].indices;
  result.value = share_of(slopes[0]);
  if (slopes.size() > 1) result.loops.push_back(builder.loops_over({ir::integer(std::ssize(slopes))})[0]);
  for (size_t i = 1; i < slopes.size(); ++i) {
    const Expr is_due = same(ir::index(result.loops.back().index), ir::integer(static_cast<int64_t>(i)));
    for (size_t axis = 0; axis < result.indices.size(); ++axis) {
      Expr& position = result.indices[axis];
      if (!ir::equal(position, slopes[i].indices[axis]))
        position = ir::where(is_due, slopes[i].indices[axis], position);
    }
    result.value = ir::where(is_due, share_of(slopes[i]), result.value);
  }
  transform(result, [&](const Expr& root) { return at_indices(root, loop_.loops, turns); });
  return result;
}

}  // namespace tilewright::gradient
