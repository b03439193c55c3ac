#include "compiler/planning/clipped_windows.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/recurrences.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kLongestUnclippedWindow = 256;
// Longer boxes of an adaptive pooling were timed as they are written, and do well so.
constexpr int64_t kLongestUnrolledBox = 8;
constexpr size_t kMostNodesOfClippedBound = 48;

// The ends of `min(i + 2, n) - max(i - 1, 0)` move together, which their intervals do not tell.
int64_t greatest_length(const Expr& extent, Bounds& bounds) {
  const Linear sum(extent);
  for (const auto& [part, factor] : sum.parts) {
    if (part->op != (factor > 0 ? Op::Min : Op::Max)) continue;
    int64_t length = INT64_MAX;
    for (const Expr& limit : part->operands)
      length = std::min(length, greatest_length(Linear(extent + (limit - part) * factor).expr(), bounds));
    return length;
  }
  return bounds.of(sum.expr()).max;
}

Expr with_index_as(const Expr& root, int index, const Expr& value) {
  return replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (!ir::uses_index(expr, index)) return expr;
    const bool is_linear = expr->type == ElementType::I64 && slope(expr, index);
    return is_linear ? Linear(ir::substitute(expr, {{index, value}})).expr() : nullptr;
  });
}

// Where a window starts, as `max(i - 1, 0)`, and where it would without that. Both are 0 unless its term counts from
// there.
std::pair<Expr, Expr> starts_of(const Expr& window) {
  for (const auto& summand : Linear(window->extent()).parts) {
    const Expr& start = summand.first;
    if (start->op != Op::Max || summand.second != -1) continue;
    const Expr& origin = start->operands[start->operands[0]->free_indices.empty() ? 1 : 0];
    const Expr term = with_index_as(window->term(), window->id, ir::index(window->id) + origin - start);
    if (!ir::any_node(term, [&](const Expr& expr) { return ir::equal(expr, start); })) return {start, origin};
  }
  return {ir::integer(0), ir::integer(0)};
}

// The guard goes within the window's other axes, which stay one nest.
Expr with_innermost_guard(const Expr& window, const Expr& term, const Expr& guard) {
  if (term->op != window->op) return choose(guard, term, over_nothing(window));
  return ir::with_operands(term, {term->extent(), with_innermost_guard(window, term->term(), guard)});
}

Expr unclipped(const Expr& window, const Bounds& outside) {
  if (!ir::is_reduction(window->op) || !is_float(window->type)) return window;
  const Expr& extent = window->extent();
  const auto is_opaque = [](const Expr& expr) { return is_read(expr) || expr->op == Op::Scalar; };
  if (std::ranges::all_of(extent->free_indices, [&](int index) { return slope(extent, index).has_value(); }) ||
      node_count(extent) > kMostNodesOfClippedBound || has_reduction(extent) || ir::any_node(extent, is_opaque)) {
    return window;
  }
  Bounds bounds = outside;
  if (!bounds.of(extent).within({-INT32_MAX, INT32_MAX})) return window;
  const auto [start, origin] = starts_of(window);
  const Expr end = Linear(extent + start).expr();
  const int64_t length = greatest_length(end - origin, bounds);
  const bool is_clipped = ir::any_node(extent, [](const Expr& e) { return e->op == Op::Min || e->op == Op::Max; });
  if (length < 1 || length > (is_clipped ? kLongestUnclippedWindow : kLongestUnrolledBox)) return window;

  bounds.bind({window->id, ir::integer(length)});
  const Expr place = origin + ir::index(window->id);
  Masks guards = masks_of(both(ir::binary(Op::LessEqual, start, place), less(place, end)));
  for (Expr& guard : guards) guard = bounds.simplify(ir::binary(Op::LessEqual, ir::integer(0), slack_of(guard)));
  const Expr term = with_index_as(window->term(), window->id, place - start);
  return ir::with_operands(window, {ir::integer(length), with_innermost_guard(window, term, all_of(guards))});
}

}  // namespace

void unclip_windows(const Program& program, ir::Statements& statements) {
  if (program.target.is_host()) return;
  for (ir::Statement& statement : statements) {
    if (statement.kind != ir::Statement::Kind::Define || !has_reduction(statement.value)) continue;
    const Bounds bounds = bounds_in(program, statement);
    statement.value = ir::rewrite(statement.value, [&](const Expr& expr) { return unclipped(expr, bounds); });
  }
}

}  // namespace tilewright::planning
