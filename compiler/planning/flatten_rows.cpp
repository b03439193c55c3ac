#include "compiler/planning/flatten_rows.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

std::vector<Expr> reads_along(const Expr& root, int index) {
  std::vector<Expr> reads;
  ir::for_each_node(root, [&](const Expr& expr) {
    if (expr->op == Op::Read && ir::uses_index(expr, index)) add_distinct(reads, expr);
  });
  return reads;
}

// Whether each term has an element of its own, unlike a product's, and `inner` runs along memory.
bool walks_runs(const Expr& outer, const Expr& inner) {
  const std::vector<Expr> reads = reads_along(inner->term(), inner->id);
  const auto is_run = [&](const Expr& read) {
    const int64_t step = slope(read->operands.back(), inner->id).value_or(0);
    return step == 1 || step == 2;
  };
  const auto is_own = [&](const Expr& read) { return read->free_indices == inner->term()->free_indices; };
  const auto is_nested = [&](const Expr& expr) {
    return ir::is_reduction(expr->op) && (ir::uses_index(expr, inner->id) || ir::uses_index(expr, outer->id));
  };
  return ir::uses_index(inner, outer->id) && std::ranges::all_of(reads, is_run) && std::ranges::any_of(reads, is_own) &&
         !ir::any_node(inner->term(), is_nested);
}

// Long runs that each use a value of their own, such as a row's maximum, are better summed where that is found.
bool follows_totals(const Program& program, const Expr& outer, const Expr& inner) {
  constexpr int64_t kShortestRow = 256;
  return constant_of(inner->extent()) >= kShortestRow && ir::any_node(inner->term(), [&](const Expr& expr) {
           return is_read(expr) && program.tensor(expr->id).role == ir::Role::Let && ir::uses_index(expr, outer->id) &&
                  !ir::uses_index(expr, inner->id);
         });
}

Expr flattened(Program& program, const Expr& outer) {
  if (!ir::is_reduction(outer->op) || ir::is_arg_reduction(outer->op)) return outer;
  const Expr& inner = outer->term();
  if (inner->op != outer->op || inner->cast_type != outer->cast_type) return outer;
  const std::vector<Expr> extents = {outer->extent(), inner->extent()};
  if (!ir::is_length(extents[0]) || constant_of(extents[1]).value_or(0) < kLongReduction ||
      Bounds(program).most(extents) > plan::kMaxExtent || !walks_runs(outer, inner) ||
      follows_totals(program, outer, inner)) {
    return outer;
  }
  const ir::Loop loop = program.add_loop(product(extents));
  const std::vector<Expr> at = unflatten(ir::index(loop.index), extents);
  ir::Node flat = *inner;
  flat.id = loop.index;
  flat.operands = {loop.extent, ir::substitute(inner->term(), {{outer->id, at[0]}, {inner->id, at[1]}})};
  return ir::make(flat);
}

// For a sum of `term` over `outer`. Null unless one of those loops is the `member` in a last index of
// `group * length + member`.
Expr by_channels(Program& program, const ir::Statement& statement, const Expr& term, std::vector<ir::Loop> outer,
                 size_t member_position, ir::Statements& earlier) {
  constexpr int64_t kLongestShortRun = 128;
  constexpr double kFewestRuns = 256;
  const ir::Loop member = outer[member_position];
  outer.erase(outer.begin() + static_cast<int64_t>(member_position));
  const int64_t length = constant_of(member.extent).value_or(0);
  if (length < 2 || length > kLongestShortRun || Bounds(program).most(extents_of(outer)) < kFewestRuns) return nullptr;
  std::vector<ir::Loop> keys = loops_used(term, statement.loops);
  const auto is_grouped = [&](const ir::Loop& group) {
    return ir::any_node(term, [&](const Expr& expr) {
      return is_read(expr) && expr->free_indices == term->free_indices &&
             ir::equal(expr->operands.back(), ir::index(group.index) * length + ir::index(member.index));
    });
  };
  const auto found = std::ranges::find_if(keys, is_grouped);
  if (found == keys.end()) return nullptr;
  const ir::Loop group = std::move(*found);
  keys.erase(found);
  const std::vector<Expr> shape = joined(extents_of(keys), {group.extent * length});
  if (Bounds(program).most(shape) > kMaxStoredElements) return nullptr;

  const std::vector<ir::Loop> own = program.loops_over(shape);
  const Expr channel = ir::index(own.back().index);
  std::map<int, Expr> positions = {{group.index, channel / length}, {member.index, channel % length}};
  for (size_t i = 0; i < keys.size(); ++i) positions[keys[i].index] = ir::index(own[i].index);
  Expr value = ir::substitute(term, positions);
  for (auto loop = outer.rbegin(); loop != outer.rend(); ++loop)
    value = ir::reduce(Op::Sum, loop->index, loop->extent, value);
  const int tensor = program.add_temporary("summed", value->type, shape);
  ir::Statement& definition = earlier.emplace_back(program.define(tensor, own, value));
  definition.value = bounds_in(program, definition).simplify(value);
  const Expr place = ir::index(group.index) * length + ir::index(member.index);
  return ir::reduce(Op::Sum, member.index, member.extent, program.read(tensor, joined(indices_of(keys), {place})));
}

void flatten_like(Program& program, const Expr& reduction, Phase& phase) {
  const std::vector<Expr> extents = extents_of(phase.spread);
  if (extents.size() != 2 || !same_value(product(extents), reduction->extent())) return;
  const Expr within_run = ir::index(reduction->id) % extents[1];
  if (!ir::any_node(reduction, [&](const Expr& expr) { return ir::equal(expr, within_run); })) return;
  const ir::Loop loop = program.add_loop(reduction->extent());
  const std::vector<Expr> at = unflatten(ir::index(loop.index), extents);
  const std::map<int, Expr> positions = {{phase.spread[0].index, at[0]}, {phase.spread[1].index, at[1]}};
  transform(phase, [&](const Expr& root) { return ir::substitute(root, positions); });
  phase.spread = {loop};
}

void read_like(const Expr& reduction, Phase& phase) {
  if (phase.spread.size() != 1) return;
  const int index = phase.spread[0].index;
  std::vector<Expr> known;
  for (const Expr& read : reads_along(reduction->term(), reduction->id))
    known.push_back(ir::substitute(read, {{reduction->id, ir::index(index)}}));
  const auto as_known = [&](const Expr& expr) -> Expr {
    if (!ir::uses_index(expr, index)) return expr;
    const auto same = std::ranges::find_if(known, [&](const Expr& read) {
      return is_read_of(expr, read->id) && same_values(expr->operands, read->operands);
    });
    return same == known.end() ? nullptr : *same;
  };
  for (Store& store : phase.stores) store.value = replace_outermost(store.value, as_known);
}

}  // namespace

bool sum_short_runs_last(Program& program, ir::Statements& statements) {
  if (program.target.is_host() || !program.dense) return false;
  const size_t count = statements.size();
  for (ir::Statement statement : std::exchange(statements, {})) {
    const ir::Rewriter in_two_stages = [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      std::vector<ir::Loop> loops;
      Expr term = expr;
      for (; term->op == Op::Sum; term = Expr(term->term())) loops.push_back({term->id, term->extent()});
      if (!is_float(term->type) || has_reduction(term) || !std::ranges::all_of(extents_of(loops), ir::is_size_expr))
        return expr;
      for (size_t member = 0; member < loops.size(); ++member) {
        if (Expr parted = by_channels(program, statement, term, loops, member, statements)) return parted;
      }
      return expr;
    };
    if (statement.kind == ir::Statement::Kind::Define)
      statement.value = replace_outermost(statement.value, in_two_stages);
    statements.push_back(statement);
  }
  return statements.size() > count;
}

void flatten_row_reductions(Program& program, ir::Statements& statements) {
  if (program.target.is_host() || !program.dense) return;
  for (ir::Statement& statement : statements) {
    if (statement.kind != ir::Statement::Kind::Define) continue;
    statement.value = replace_outermost(statement.value, [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      const Expr flat = ir::rewrite(expr, [&](const Expr& part) { return flattened(program, part); });
      // The terms of a product in groups seem to have elements of their own, and one loop would hide its windows.
      return flat != expr && is_product(program, expr, statement.loops) ? expr : flat;
    });
  }
}

void walk_like_reductions(Program& program, Nest& nest) {
  const std::vector<Expr> reductions = row_reductions(program, nest);
  for (Phase& phase : nest.phases) {
    for (const Expr& reduction : reductions) flatten_like(program, reduction, phase);
    for (const Expr& reduction : reductions) read_like(reduction, phase);
  }
}

}  // namespace tilewright::planning
