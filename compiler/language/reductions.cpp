#include "compiler/language/reductions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/ir/spelling.h"
#include "compiler/language/expressions.h"
#include "compiler/language/suggest.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::language {
namespace {

using ir::Op;

struct Terms {
  ir::Loop loop;
  ir::Expr term;
};

// Over one index, which is the row-major position of those in `loops`.
Terms in_one_row(Scope& scope, const ast::Expr& expr, const std::vector<ir::Loop>& loops, const ir::Expr& term) {
  for (size_t i = 0; i < loops.size(); ++i) {
    const ir::Expr& extent = loops[i].extent;
    if (expr.operands.size() == 1 && extent->op == Op::Integer && extent->integer <= 0) {
      scope.fail(expr.ranges[i].bound.span, fmt::format("`{}` over nothing has no answer", expr.word.text),
                 "give it at least one element");
    }
    if (std::ranges::any_of(loops, [&](const ir::Loop& loop) { return ir::uses_index(extent, loop.index); })) {
      scope.fail(expr.ranges[i].bound.span, fmt::format("the indices of one `{}` must span a box", expr.word.text),
                 "use bounds that do not depend on each other, and mask the rest with `where`");
    }
  }
  if (loops.size() == 1) return {loops[0], term};

  const int flat = scope.op.add_index("flat");
  std::map<int, ir::Expr> coordinates;
  ir::Expr stride;
  for (size_t i = loops.size(); i-- > 0;) {
    ir::Expr extent = loops[i].extent;
    if (ir::may_be_negative(extent)) extent = ir::binary(Op::Max, extent, ir::integer(0));
    const ir::Expr quotient = stride ? ir::binary(Op::Div, ir::index(flat), stride) : ir::index(flat);
    coordinates[loops[i].index] = i == 0 ? quotient : ir::binary(Op::Mod, quotient, extent);
    stride = stride ? ir::binary(Op::Mul, extent, stride) : extent;
  }
  return {{flat, stride}, ir::substitute(term, coordinates)};
}

// The type whose lowest or highest value a `max` or `min` of `term` gives over nothing.
ElementType limit_type(const Scope& scope, const ir::Expr& term) {
  if (term->type != ElementType::I64) return term->type;
  if (term->op == Op::Read) return scope.op.tensors[term->id].type;
  return term->op == Op::Cast ? term->cast_type : term->type;
}

ir::Expr over_nothing(bool is_max, ElementType limits) {
  if (is_float(limits)) return ir::real(is_max ? -HUGE_VAL : HUGE_VAL, limits);
  const auto [lowest, highest] = plan::integer_limits(limits);
  return ir::integer(is_max ? lowest : highest);
}

// A copy whose reductions bind indices of their own.
ir::Expr with_new_indices(ir::Operator& op, const ir::Expr& root) {
  return ir::rewrite(root, [&](const ir::Expr& expr) {
    if (!ir::is_reduction(expr->op)) return expr;
    ir::Node node = *expr;
    node.id = op.add_index(op.index_names[expr->id]);
    node.operands[1] = ir::substitute(expr->term(), {{expr->id, ir::index(node.id)}});
    return ir::make(std::move(node));
  });
}

ir::Expr check_ranked(Scope& scope, const ast::Expr& expr, Op op, const std::vector<ir::Loop>& loops,
                      const ir::Expr& term) {
  const ast::Expr& written = expr.operands[1];
  if (op == Op::Sum || op == Op::Product) {
    scope.fail(written.span, fmt::format("`{}` takes no place", expr.word.text),
               "remove it; only `max`, `min`, `argmax` and `argmin` put their terms in order");
  }
  const ir::Expr place = check_integer(scope, written, "a place");
  if (!ir::loops_used(place, loops).empty()) {
    scope.fail(written.span, "a place cannot use its own reduction's index",
               "use an outer index, as in `y[r] = max[j < n](x[j], r)`");
  }
  const bool is_max = op == Op::MaxOver || op == Op::ArgMax;
  const auto [loop, flat_term] = in_one_row(scope, expr, loops, term);
  ir::Expr winner = ir::ranked(is_max ? Op::ArgMaxAt : Op::ArgMinAt, loop.index, loop.extent, flat_term, place);
  if (ir::is_arg_reduction(op)) return winner;
  const ir::Expr exists =
      ir::binary(Op::And, ir::binary(Op::LessEqual, ir::integer(0), place), ir::binary(Op::Less, place, loop.extent));
  ir::Expr value = ir::where(exists, ir::substitute(with_new_indices(scope.op, flat_term), {{loop.index, winner}}),
                             over_nothing(is_max, limit_type(scope, term)));
  scope.limit_expansion(expr.span, value);
  return value;
}

ir::Expr nest_of(const Scope& scope, Op op, const std::vector<ir::Loop>& loops, ir::Expr term) {
  const ElementType limits = op == Op::MaxOver || op == Op::MinOver ? limit_type(scope, term) : term->type;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    ir::Node node = *ir::reduce(op, loop->index, loop->extent, term);
    node.cast_type = limits;
    term = ir::make(std::move(node));
  }
  return term;
}

}  // namespace

Value check_reduction(Scope& scope, const ast::Expr& expr) {
  const ir::Spelling* reduction = ir::find_spelling(ir::Form::Reduction, expr.word.text);
  if (!reduction) {
    scope.fail(expr.word.span, fmt::format("unknown reduction `{}`", expr.word.text),
               choose_from(expr.word.text, ir::spellings_of(ir::Form::Reduction)));
  }
  const Op op = reduction->op;
  const std::vector<ir::Loop> loops = open_ranges(scope, expr.ranges);
  const Value term = check_expression(scope, expr.operands[0]);
  Value result;
  if (expr.operands.size() == 2) {
    result = {check_ranked(scope, expr, op, loops, settle(scope, as_number(term)))};
  } else if (ir::is_arg_reduction(op)) {
    const auto [loop, flat_term] = in_one_row(scope, expr, loops, settle(scope, as_number(term)));
    result = {ir::reduce(op, loop.index, loop.extent, flat_term)};
  } else {
    result = {nest_of(scope, op, loops, as_number(term).expr), term.adaptable};
  }
  scope.close_indices(loops.size());
  const bool is_any_or_all = (op == Op::MaxOver || op == Op::MinOver) && term.type() == ElementType::Bool;
  return is_any_or_all ? Value{ir::binary(Op::Less, ir::integer(0), result.expr)} : result;
}

}  // namespace tilewright::language
