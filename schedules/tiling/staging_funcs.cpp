// Reads that go to registers ahead of their use.
#include <algorithm>

#include "compiler/lowering/calls.h"
#include "compiler/planning/algebra.h"
#include "schedules/tiling/nest_funcs.h"

namespace tilewright::schedules {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::Var;
using lowering::Values;

void NestFuncs::use_cache(const Walk& walk, const std::vector<ir::Expr>& roots, Values& values,
                          const std::vector<Expr>& at) {
  const auto is_cached = [&](const ir::Expr& expr) {
    return expr->op == ir::Op::Read && cached_reads_.contains(without_index(expr, walk.loop.index));
  };
  for (const ir::Expr& root : roots) {
    for (const ir::Expr& read : outermost(root, is_cached)) {
      const ir::Expr key = ir::binary(ir::Op::Add, ir::cast(ElementType::F64, without_index(read, walk.loop.index)),
                                      ir::real(walk.vector, ElementType::F64));
      if (!caches_.contains(key)) {
        const Var step("step");
        Values loader = row_values_.fresh();
        // A longer loop may share this cache.
        loader.bind(walk.loop, walk.position(element_, lane_, part_, step), walk.tile() * kMaxCachedValues);
        Func cache = caches_[key] = new_func("cached", row_level_);
        cache(joined<Var>({element_, step, lane_, part_}, rows_)) = lowering::shared_once(loader.unit(read));
        walk.spread(cache.unroll(step), lane_, part_);
        if (walk.vector > 1) cache.vectorize(element_);
      }
      values.define_unit(read, caches_.at(key)(joined(at, as_exprs(rows_))));
    }
  }
}

bool NestFuncs::is_fixed(const Phase& phase, const ir::Expr& expr) const {
  return !ir::any_node(expr, [&](const ir::Expr& node) {
    return ir::is_reduction(node->op) || (node->op == ir::Op::Scalar && node->id < 0) ||
           (node->op == ir::Op::Read && !phase.serial.empty() && writes(program_, nest_, node->id));
  });
}

std::vector<ir::Expr> NestFuncs::movable_reads(const Phase& phase) const {
  std::vector<ir::Expr> reads;
  for (const ir::Expr& root : expressions_of(phase)) {
    for (const ir::Expr& expr : outermost(root, [&](const ir::Expr& e) {
           return ir::is_reduction(e->op) || (e->op == ir::Op::Read && is_fixed(phase, e));
         })) {
      if (expr->op == ir::Op::Read) add_distinct(reads, expr);
    }
  }
  return reads;
}

void NestFuncs::stage_tile(const Phase& phase, Values& values) {
  for (const ir::Expr& read : movable_reads(phase)) {
    const bool is_transposed = nest_.rows.size() > 1 && ir::uses_index(read, nest_.rows.back().index) &&
                               is_contiguous(program_, read, nest_.rows[nest_.rows.size() - 2].index);
    const auto is_placed_by_it = [&](const Store& store) {
      return ir::any_node(store.indices, [&](const ir::Expr& expr) { return ir::equal(expr, read); });
    };
    // A key that is held once for the whole vector leaves the store a vector too.
    const bool is_key = !is_host() && tiling_.vector > 1 && !ir::uses_index(read, nest_.rows.back().index) &&
                        std::ranges::any_of(phase.stores, is_placed_by_it);
    Func staged = new_func("staged", is_transposed || is_key ? LoopLevel(kernel_.root, lane_) : row_level_);
    staged(rows_) = lowering::shared_once(row_values_.fresh().unit(read));
    is_transposed ? staged.reorder(rows_[1], rows_[0]).vectorize(rows_[1]).unroll(rows_[0]) : staged.unroll(rows_[1]);
    std::vector<Expr> at = as_exprs(rows_);
    if (is_key) at[0] = 0;
    values.define_unit(read, staged(at));
  }
}

void NestFuncs::stage_row(const Phase& phase, Values& values) {
  if (is_host() || has_shared_tensors_ || !phase.serial.empty()) return;
  for (const ir::Expr& read : movable_reads(phase)) {
    if (loops_used(read, nest_.rows).size() < read->free_indices.size() || writes(program_, nest_, read->id)) continue;
    Func held = new_func("staged", row_level_);
    held(rows_) = lowering::shared_once(row_values_.fresh().unit(read));
    unroll_rows(held, {});
    values.define_unit(read, held(rows_));
  }
}

Expr NestFuncs::for_whole_round(const std::function<Expr(Values&)>& value, const Walk& walk, const LoopLevel& level,
                                const std::vector<Expr>& at, bool steps_are_lanes) {
  const Var step("step");
  const Var thread("thread");
  const Var rank("rank");
  Values loader = row_values_.fresh();
  loader.bind(walk.loop, walk.position(element_, thread, rank, step), walk.tile() * walk.depth);
  Func round = new_func("staged", level);
  round(joined<Var>({element_, step, thread, rank}, rows_)) = lowering::shared_once(value(loader));
  unroll_rows(steps_are_lanes ? round.vectorize(step) : round.unroll(step), {element_, step});
  if (walk.vector > 1) round.vectorize(element_);
  return round(joined(at, as_exprs(rows_)));
}

void NestFuncs::stage_common_reads(const std::vector<ir::Expr>& terms, const Walk& walk, const LoopLevel& level,
                                   const std::vector<Expr>& at, Values& values) {
  ir::ExprMap<int> uses;
  for (const ir::Expr& term : terms) {
    for (const ir::Expr& read :
         outermost(term, [](const ir::Expr& expr) { return is_read(expr) || ir::is_reduction(expr->op); })) {
      if (has_reduction(read) || !ir::uses_index(read, walk.loop.index) || ++uses[read] != 2) continue;
      if (walk.cached && cached_reads_.contains(without_index(read, walk.loop.index))) continue;
      values.define_unit(read, for_whole_round([&](Values& loader) { return loader.unit(read); }, walk, level, at));
    }
  }
}

void NestFuncs::stage_round(const Phase& phase, const Walk& walk, const LoopLevel& level, const std::vector<Expr>& at,
                            Values& values) {
  for (const ir::Expr& read : movable_reads(phase)) {
    if (ir::uses_index(read, walk.loop.index))
      values.define_unit(read, for_whole_round([&](Values& loader) { return loader.unit(read); }, walk, level, at));
  }
  if (!is_host() || tiling_.vector > 1) return;
  // A CPU's vectors are idle in a sequential loop, and can work out where the round's other reads will go.
  const auto comes_from_data = [&](const ir::Expr& position) {
    return position->op != ir::Op::Read && is_fixed(phase, position) && ir::any_node(position, [&](const ir::Expr& e) {
             return e->op == ir::Op::Read && ir::uses_index(e, walk.loop.index);
           });
  };
  for (const ir::Expr& root : expressions_of(phase)) {
    for (const ir::Expr& read :
         outermost(root, [](const ir::Expr& e) { return e->op == ir::Op::Read || ir::is_reduction(e->op); })) {
      if (read->op != ir::Op::Read || phase.serial.empty() || !writes(program_, nest_, read->id) ||
          std::ranges::none_of(read->operands, comes_from_data))
        continue;
      std::vector<Expr> coordinates = values.coordinates(read);
      for (size_t axis = 0; axis < coordinates.size(); ++axis) {
        const auto position = [&](Values& loader) { return loader.position(read->operands[axis]); };
        if (comes_from_data(read->operands[axis])) coordinates[axis] = for_whole_round(position, walk, level, at, true);
      }
      values.define_unit(read,
                         lowering::read_call(symbols_.name(read->id), symbols_.unit_type(read->id), coordinates, true));
    }
  }
}

}  // namespace tilewright::schedules
