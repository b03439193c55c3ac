#include "schedules/sweep/task_funcs.h"

#include <fmt/format.h>

#include "compiler/ir/signature.h"
#include "compiler/lowering/hardware.h"
#include "compiler/planning/algebra.h"

namespace tilewright::schedules {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using lowering::Values;
namespace hi = Halide::Internal;

// Without stores to judge by, Values may approximate everything, as befits 16-bit operands.
TaskFuncs::TaskFuncs(const TiledSweep& work, lowering::Symbols& symbols, bool reverses_tiles)
    : work_(work), values_(symbols, no_stores_) {
  const SweepTiling& tiling = work.tiling;
  const Halide::Var in_cluster("in_cluster");
  const Halide::Var tile("tile");
  const Halide::Var part("own_part");
  const Halide::Var batch("batch");
  const Expr tiles = symbols.extent(work.tile.extent);
  const Expr batches = symbols.extent(product(extents_of(work.batches)));
  // The first after the cluster runs in bands.
  const bool has_batches = !hi::is_const_one(batches);
  task = has_batches ? std::vector{in_cluster, batch, tile, part} : std::vector{in_cluster, tile, part, batch};
  extents_ = has_batches ? std::vector<Expr>{tiling.cluster, batches, tiles, tiling.parts}
                         : std::vector<Expr>{tiling.cluster, tiles, tiling.parts, batches};
  arguments = joined({row, column, slice}, task);

  const Expr own_tile = reverses_tiles ? tiles - 1 - tile : Expr(tile);
  first_row_ = (own_tile * tiling.cluster + in_cluster) * tiling.tile_m;
  values_.bind(work.tile, own_tile);
  values_.bind(work.part, part);
  values_.bind(work.slices.slice, slice);
  Expr rest = batch;
  for (size_t i = work.batches.size(); i-- > 0;) {
    const Expr extent = symbols.extent(work.batches[i].extent);
    values_.bind(work.batches[i], add("batch", Level::Task, false, i == 0 ? rest : lowering::remainder(rest, extent)));
    values_.rebind(work.batches[i].index, at(values_.index(work.batches[i].index), 0, 0));
    rest = lowering::quotient(rest, extent);
  }
}

Func TaskFuncs::add_func(const std::string& hint, Level level) {
  Func func = lowering::named_func(fmt::format("{}{}", hint, funcs_.size()));
  funcs_.emplace_back(func.store_in(Halide::MemoryType::Register), level);
  return func;
}

Expr TaskFuncs::call(const Func& func, Level level, bool has_columns, int value) const {
  std::vector<Expr> place(arguments.begin(), arguments.end());
  if (!has_columns) place[1] = 0;
  if (level == Level::Task) place[2] = 0;
  return hi::Call::make(func.function(), place, value);
}

Expr TaskFuncs::add(const std::string& hint, Level level, bool has_columns, const Expr& value) {
  Func func = add_func(hint, level);
  func(arguments) = lowering::shared_once(value);
  return call(func, level, has_columns);
}

void TaskFuncs::put_in_ring(Func& func, int stages) {
  func.store_in(Halide::MemoryType::GPUShared).ring_buffer(stages);
}

Expr TaskFuncs::at(const Expr& call, const Expr& own_row, const Expr& own_column) const {
  return hi::substitute({{row.name(), own_row}, {column.name(), own_column}}, call);
}

bool TaskFuncs::is_of_task(const ir::Expr& expr) const {
  const auto is_task = [&](int index) { return is_loop_of(joined(work_.batches, {work_.tile, work_.part}), index); };
  return std::ranges::all_of(expr->free_indices, is_task) && !reads_registers(expr);
}

bool TaskFuncs::reads_registers(const ir::Expr& expr) const {
  return ir::any_node(expr, [&](const ir::Expr& node) { return in_registers_.contains(node); });
}

Expr TaskFuncs::task_value(const ir::Expr& expr) {
  if (const auto known = of_task_.find(expr); known != of_task_.end()) return known->second;
  Values values = values_.fresh();
  const Expr value = values(expr);
  // Halide should see what is constant, and what is a multiple.
  const bool is_plain = expr->operands.empty() || (expr->type == ElementType::I64 && !has_read(expr) &&
                                                   (ir::is_size_expr(expr) || node_count(expr) <= 5));
  return of_task_[expr] = is_plain ? value : at(add("scalar", Level::Task, false, value), 0, 0);
}

Values TaskFuncs::values_at(const std::vector<ir::Expr>& roots, const Expr& own_row, const Expr& own_key) {
  const SweepTiling& tiling = work_.tiling;
  Values values = values_.fresh();
  for (const ir::Expr& root : joined(roots, {work_.slices.block})) {
    for (const ir::Expr& part : ir::outermost(root, [&](const ir::Expr& expr) { return is_of_task(expr); }))
      values.define(part, task_value(part));
  }
  values.bind(work_.row, first_row_ + own_row, int64_t{tiling.tile_m} * tiling.cluster);
  values.bind(work_.sweep.axis, values.position(work_.slices.block) * tiling.tile_n + own_key, tiling.tile_n);
  return values;
}

Expr TaskFuncs::vector_of(const ir::Expr& expr) {
  if (const auto known = vectors_.find(expr); known != vectors_.end()) return known->second;
  const bool by_key = ir::uses_index(expr, work_.sweep.axis.index);
  const bool by_row = ir::uses_index(expr, work_.row.index);
  if (expr->operands.empty() || by_key == by_row || reads_registers(expr) || (by_key && !has_read(expr))) return {};
  const Expr value = values_at({expr}, row, column)(expr);
  const Expr held = value.type().is_bool() ? Halide::cast<int>(value) : value;
  if (by_key && held.type().bits() != 32) return {};
  Expr vector = add("vector", by_key ? Level::Slice : Level::Task, by_key, held);
  if (by_key) {
    const bool streams = std::ranges::any_of(work_.operands, &SweepOperand::is_streamed);
    put_in_ring(funcs_.back().first, streams ? 2 : work_.tiling.stages);
    vector = at(vector, 0, column);
  }
  return vectors_[expr] = value.type().is_bool() ? vector != 0 : vector;
}

Expr TaskFuncs::lower_term(const ir::Expr& term) {
  Values values = values_at({term}, row, column);
  if (has_read(work_.slices.block) && ir::uses_index(term, work_.sweep.axis.index)) {
    // Each row fetches the slice's place, and not each element.
    const auto [block, is_new] = vectors_.try_emplace(work_.slices.block);
    if (is_new) block->second = add("block", Level::Slice, false, values.position(work_.slices.block));
    values.rebind(work_.sweep.axis.index, block->second * work_.tiling.tile_n + column);
  }
  ir::replace_outermost(term, [&](const ir::Expr& expr) -> ir::Expr {
    if (is_of_task(expr)) return expr;
    // Several terms may share an exponential.
    const bool is_tile =
        in_registers_.contains(expr) || (expr->op == ir::Op::Exp && expr != term && has_reduction(expr));
    const Expr value = is_tile ? tile_of(expr) : vector_of(expr);
    if (value.defined()) values.define(expr, value);
    return value.defined() ? expr : nullptr;
  });
  return values(term);
}

Expr TaskFuncs::tile_of(const ir::Expr& term) {
  if (const auto known = in_registers_.find(term); known != in_registers_.end()) return known->second;
  const Expr tile = add("term", Level::Slice, true, lower_term(term));
  return in_registers_[term] = tile;
}

Values TaskFuncs::values_for_store(const ir::Expr& value, const std::vector<ir::Loop>& column_loop) {
  Values values = values_at({}, row, 0);
  for (const ir::Loop& loop : column_loop) values.bind(loop, column, kWidthMultiple);
  ir::replace_outermost(value, [&](const ir::Expr& expr) -> ir::Expr {
    if (!reads_registers(expr)) return expr;
    if (in_registers_.contains(expr)) {
      values.define(expr, in_registers_.at(expr));
    } else if (!column_loop.empty() && expr->type == ElementType::F32 && loops_used(expr, column_loop).empty()) {
      values.define(expr, add("factor", Level::Task, false, values_for_store(expr, {})(expr)));
    } else {
      return nullptr;
    }
    return expr;
  });
  return values;
}

void TaskFuncs::schedule(lowering::Kernel& kernel, const Func& driver, const Halide::RVar& slices) {
  kernel.extents = joined(joined(kernel.extents, {Expr(1)}), extents_);
  for (const Halide::Var& loop : task) kernel.root.gpu_blocks(loop);
  for (auto& [func, level] : funcs_) {
    if (func.name() == kernel.root.name()) continue;
    // The root has one slice.
    level == Level::Task ? func.compute_at(kernel.root, slice) : func.compute_at(driver, slices);
    if (func.function().schedule().ring_buffer().defined()) func.hoist_storage(kernel.root, task[0]);
  }
}

}  // namespace tilewright::schedules
