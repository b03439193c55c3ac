#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/layout.h"
#include "compiler/tensorize/limits.h"
#include "schedules/sweep/sweep.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;
using tensorize::kMaxTmaRank;

// The copy engine wants addresses at multiples of so many 16-bit elements.
constexpr int kGrain = tensorize::kTmaAlignmentBits / 16;

void substitute(Sweep& sweep, const std::map<int, Expr>& replacements) {
  transform(sweep, [&](const Expr& root) { return ir::rewrite(ir::substitute(root, replacements), folded); });
}

bool is_used_by_keys(const Sweep& sweep, int index) {
  return std::ranges::any_of(keyed_operands(sweep), [&](const Expr& e) { return ir::uses_index(e, index); });
}

// Where the keys know a loop only as `e / 4` or `e % 4`, it is two loops. Gives them; the second shares the keys.
std::optional<std::vector<ir::Loop>> split_shared_groups(Program& program, Sweep& sweep, const ir::Loop& loop) {
  int64_t length = 0;
  ir::for_each_node(keyed_operands(sweep), [&](const Expr& e) {
    length = group_length(e->op == Op::Mod ? e->operands[0] / e->operands[1] : e, loop.index).value_or(length);
  });
  const int64_t extent = constant_of(loop.extent).value_or(1);
  if (length == 0 || extent % length != 0) return std::nullopt;
  std::vector<ir::Loop> loops = program.loops_over({ir::integer(extent / length), ir::integer(length)});
  const std::vector<Expr> at = indices_of(loops);
  Sweep split = sweep;
  transform(split, [&](const Expr& root) { return with_group(root, loop.index, length, at[0], at[1]); });
  substitute(split, {{loop.index, at[0] * length + at[1]}});
  if (is_used_by_keys(split, loops[1].index)) std::swap(loops[0], loops[1]);
  if (is_used_by_keys(split, loops[1].index)) return std::nullopt;
  sweep = split;
  return loops;
}

// The longest loop that shares the keys is the row. False where there is nothing to pack.
bool choose_rows(Program& program, TiledSweep& work, bool packs) {
  std::vector<ir::Loop> rows;
  std::vector<ir::Loop> all;
  for (const ir::Loop& loop : std::vector(work.sweep.nest.rows)) {
    if (is_number(loop.extent, 1)) {
      substitute(work.sweep, {{loop.index, ir::integer(0)}});
    } else if (const auto split = split_shared_groups(program, work.sweep, loop)) {
      all = joined(std::move(all), *split);
      rows.push_back(split->back());
    } else {
      all.push_back(loop);
      if (!is_used_by_keys(work.sweep, loop.index)) rows.push_back(loop);
    }
  }
  Bounds bounds(program);
  if (packs && (rows.size() < 2 || bounds.most(extents_of(rows)) > plan::kMaxExtent)) return false;
  if (rows.empty()) rows = {program.add_loop(ir::integer(1))};
  std::ranges::iter_swap(
      rows.begin(), std::ranges::max_element(rows, {}, [&](const ir::Loop& row) { return bounds.most(row.extent); }));
  rows.resize(packs ? rows.size() : 1);
  work.row = packs ? program.add_loop(product(extents_of(rows))) : rows[0];
  const std::vector<Expr> at = unflatten(ir::index(work.row.index), extents_of(rows));
  for (size_t i = 0; i < rows.size(); ++i) substitute(work.sweep, {{rows[i].index, at[i]}});
  std::ranges::copy_if(all, std::back_inserter(work.batches),
                       [&](const ir::Loop& loop) { return !is_loop_of(rows, loop.index); });
  return true;
}

// A total that is too wide for the registers is computed in two halves, each with the scores of its own.
bool halve_wide_column(Program& program, TiledSweep& work) {
  for (Total& total : work.sweep.totals) {
    if (!total.operand || Bounds(program).most(total.column.extent) <= kMostColumnsInBlock) continue;
    const int64_t width = constant_of(total.column.extent).value_or(1);
    if (width % 2 != 0) return false;
    const ir::Loop half = work.batches.emplace_back(program.add_loop(ir::integer(2)));
    const int column = total.column.index;
    substitute(work.sweep, {{column, ir::index(half.index) * (width / 2) + ir::index(column)}});
    total.column.extent = ir::integer(width / 2);
    for (Phase& phase : work.sweep.nest.phases) {
      if (is_loop_of(phase.spread, column)) phase.spread = {total.column};
    }
  }
  return true;
}

class Operands {
 public:
  Operands(Program& program, TiledSweep& work, std::vector<TiledNest>& before)
      : program_(program), work_(work), before_(before), axis_(work.sweep.axis) {}

  bool prepare() {
    for (const Total& total : work_.sweep.totals) {
      if (total.operand && !add(total.operand, total.column, true, true)) return false;
    }
    return std::ranges::all_of(scores_of(work_.sweep), [&](const Expr& score) {
      const std::vector<Expr>& sides = score->term()->operands;
      const ir::Loop depth{score->id, score->extent()};
      return score->term()->op == Op::Mul && add(sides[0], depth, false, false) && add(sides[1], depth, true, false);
    });
  }

 private:
  bool add(const Expr& value, const ir::Loop& across, bool is_keyed, bool is_wide) {
    if (std::ranges::any_of(work_.operands, [&](const SweepOperand& own) { return ir::equal(own.value, value); }))
      return true;
    if (!has_elements(across.extent)) return false;
    const int64_t most = Bounds(program_).most(across.extent);
    const bool is_streamed = most > kMostHeldDepth;
    const int multiple = is_streamed ? kStreamedDepth : kWidthMultiple;
    SweepOperand operand{value, across, static_cast<int>(ceil_div(most, multiple) * multiple), is_keyed, is_streamed};
    const ir::Loop& along = is_keyed ? axis_ : work_.row;
    const bool needs_zeros = !is_wide && !is_number(across.extent, operand.width);
    if (!take_read(operand, value, along, needs_zeros, is_wide) && (is_keyed || is_streamed)) {
      const Expr copy = copied(value, along, across);
      if (!copy || !take_read(operand, copy, along, needs_zeros, is_wide)) return false;
    }
    work_.operands.push_back(operand);
    return most > 0;
  }

  // The masks that hold for all rows or for none, less those that the end of the tensor makes true.
  Expr used_keys(const Expr& read) const {
    Masks masks = work_.sweep.masks;
    const Masks inside = masks_of(in_range(read->operands, program_.tensor(read->id).shape));
    std::erase_if(masks,
                  [&](const Expr& mask) { return ir::uses_index(mask, work_.row.index) || contains(inside, mask); });
    return masks.empty() ? nullptr : all_of(masks);
  }

  bool starts_aligned(const Expr& read, std::vector<int64_t>& multiples, int fastest) const {
    Expr start = read->operands.back();
    for (const int index : std::vector(start->free_indices)) {
      if (index != fastest && slope(start, index).value_or(1) % kGrain != 0) return false;
      start = ir::rewrite(ir::substitute(start, {{index, ir::integer(0)}}), folded);
    }
    return ir::is_size_expr(start) && assume_multiple(program_, start, kGrain, multiples) &&
           (program_.storage(read->id).row_multiple % kGrain == 0 ||
            assume_multiple(program_, program_.tensor(read->id).shape.back(), kGrain, multiples));
  }

  // A tensor map cannot describe an empty tensor, so an axis may be empty only where nothing is loaded.
  bool has_elements(const Expr& extent) const {
    const auto is_it = [&](const ir::Loop& loop) { return same_value(loop.extent, extent); };
    return Bounds(program_).of(extent).min > 0 || is_it(axis_) || is_it(work_.row) ||
           std::ranges::any_of(work_.sweep.nest.rows, is_it);
  }

  bool take_read(SweepOperand& operand, const Expr& read, const ir::Loop& along, bool needs_zeros, bool is_wide) {
    if (read->op != Op::Read || read->operands.size() > kMaxTmaRank || !program_.is_dense(read->id)) return false;
    const ir::Tensor& tensor = program_.tensor(read->id);
    const auto axes_with = [&](int index) {
      std::vector<int> axes;
      for (int axis = 0; axis < std::ssize(read->operands); ++axis) {
        if (ir::uses_index(read->operands[axis], index)) axes.push_back(axis);
      }
      return axes;
    };
    const std::vector<int> across = axes_with(operand.across.index);
    const std::vector<int> lengthwise = axes_with(along.index);
    if (tensor.type != work_.sweep.type || across.size() != 1 || lengthwise.empty() ||
        std::ranges::count(lengthwise, across[0]) > 0 || slope(read->operands[across[0]], operand.across.index) != 1 ||
        (program_.storage(read->id).row_multiple == 1 &&
         !std::ranges::all_of(tensor.shape, [&](const Expr& e) { return has_elements(e); }))) {
      return false;
    }
    // Past the depth a tile must be zeros, which holds only past the end of the tensor.
    if (needs_zeros && !(is_index(read->operands[across[0]], operand.across.index) &&
                         same_value(tensor.shape[across[0]], operand.across.extent))) {
      return false;
    }
    SweepOperand found = operand;
    found.read = read;
    found.is_used = is_wide ? used_keys(read) : nullptr;
    const int last = static_cast<int>(read->operands.size()) - 1;
    const bool is_straight = lengthwise.size() == 1 && slope(read->operands[lengthwise[0]], along.index) == 1;
    found.is_turned = across[0] != last;
    found.line_axis = found.is_turned ? across[0] : lengthwise[0];
    if (found.is_turned && (!is_straight || lengthwise[0] != last || found.is_used)) return false;
    if (!is_straight && !(found.is_keyed && find_pages(found, lengthwise))) return false;
    std::vector<int64_t> multiples = work_.size_multiples;
    if (!starts_aligned(read, multiples, found.is_turned ? along.index : operand.across.index)) return false;
    work_.size_multiples = multiples;
    operand = found;
    return true;
  }

  // Keys lie together within a page, as in `[table[j / 16], j % 16]`. Any others are fetched one by one.
  bool find_pages(SweepOperand& operand, const std::vector<int>& axes) const {
    operand.page = 1;
    for (int axis : axes) {
      const Expr& place = operand.read->operands[axis];
      const int64_t length = place->op == Op::Mod ? constant_of(place->operands[1]).value_or(0) : 0;
      if (length < 2 || length > plan::kMaxExtent || !is_index(place->operands[0], axis_.index)) continue;
      std::vector<Expr> others = operand.read->operands;
      others.erase(others.begin() + axis);
      const auto varies_in_page = [&](const Expr& other) {
        return ir::uses_index(with_group(other, axis_.index, length, ir::integer(0)), axis_.index);
      };
      if (std::ranges::any_of(others, varies_in_page)) continue;
      operand.page = static_cast<int>(length);
      operand.line_axis = axis;
    }
    // Each box must start at a multiple of 128 bytes.
    return operand.page % 2 == 0 || operand.width * 2 % tensorize::kWidestSwizzle == 0;
  }

  // Computes `value` into the workspace, and reads it from there.
  Expr copied(const Expr& value, const ir::Loop& along, const ir::Loop& across) {
    const std::vector<ir::Loop> batches = loops_used(value, work_.batches);
    const std::vector<ir::Loop> loops = joined(batches, {along, across});
    if (is_number(along.extent, plan::kMaxExtent)) return nullptr;
    const int copy =
        program_.add_temporary("operand", work_.sweep.type, {product(extents_of(batches)), along.extent, across.extent},
                               Place::Workspace, kGrain);
    const std::vector<Expr> at = {flatten(indices_of(batches), extents_of(batches)), ir::index(along.index),
                                  ir::index(across.index)};
    before_.push_back(launch_of(program_, Nest{loops, {{.stores = {{copy, at, value}}}}}));
    return program_.read(copy, at);
  }

  Program& program_;
  TiledSweep& work_;
  std::vector<TiledNest>& before_;
  ir::Loop axis_;
};

}  // namespace

const SweepOperand& TiledSweep::operand(const Expr& value) const {
  return *std::ranges::find_if(operands, [&](const SweepOperand& own) { return ir::equal(own.value, value); });
}

std::optional<TiledSweep> prepare_sweep(Program& program, const Sweep& sweep, bool packs,
                                        std::vector<TiledNest>& before) {
  TiledSweep work{
      .nest = as_nest(sweep), .sweep = sweep, .size_multiples = std::vector<int64_t>(program.sizes.size(), 1)};
  if (scores_of(sweep).empty() || sweep.nest.phases.empty() || !choose_rows(program, work, packs) ||
      !halve_wide_column(program, work)) {
    return std::nullopt;
  }
  const double batches = Bounds(program).most(extents_of(work.batches));
  if (batches > plan::kMaxExtent || batches * Bounds(program).most({work.row.extent, sweep.axis.extent}) == 0)
    return std::nullopt;
  return Operands(program, work, before).prepare() ? std::optional(work) : std::nullopt;
}

bool can_store_by_tma(const Program& program, const TiledSweep& work, const Phase& phase, const Store& store,
                      std::vector<int64_t>& size_multiples) {
  const ir::Tensor& tensor = program.tensor(store.tensor);
  // Nothing but the end of the tensor stops a box.
  const auto runs_over = [&](size_t axis, const ir::Loop& loop) {
    return is_index(store.indices[axis], loop.index) && same_value(tensor.shape[axis], loop.extent);
  };
  if (phase.spread.empty() || !is_half(tensor.type) || !program.is_dense(store.tensor) ||
      tensor.shape.size() > kMaxTmaRank)
    return false;
  const ir::Loop& column = phase.spread[0];
  const size_t last = tensor.shape.size() - 1;
  int row_axes = 0;
  for (size_t axis = 0; axis <= last; ++axis)
    row_axes += runs_over(axis, work.row) ? 1 : ir::uses_index(store.indices[axis], work.row.index) ? 2 : 0;
  const bool fills_boxes =
      slope(store.indices[last], column.index) == 1 && constant_of(column.extent).value_or(1) % kWidthMultiple == 0;
  return row_axes == 1 && (runs_over(last, column) || fills_boxes) && !runs_over(last, work.row) &&
         assume_multiple(program, tensor.shape.back(), kGrain, size_multiples);
}

}  // namespace tilewright::schedules
