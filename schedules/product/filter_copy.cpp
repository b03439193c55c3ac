#include "schedules/product/filter_copy.h"

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/common/machine.h"
#include "schedules/tiling/tiling_rules.h"
#include "schedules/tiling/turning.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr double kFewestFilterElements = 1 << 15;
constexpr int64_t kMostTapsOfThread = 32;

// Each thread takes all taps of one channel, so that a warp's loads share a few lines.
std::optional<TiledNest> with_taps_in_threads(const Program& program, const Nest& copy,
                                              const std::vector<ir::Loop>& taps) {
  const int64_t count = constant_of(product(extents_of(taps))).value_or(0);
  if (count == 0 || count > kMostTapsOfThread) return std::nullopt;
  Nest nest{copy.rows, {{}}};
  std::erase_if(nest.rows, [&](const ir::Loop& row) { return is_loop_of(taps, row.index); });
  for (int64_t tap = 0; tap < count; ++tap) {
    const std::vector<Expr> at = unflatten(ir::integer(tap), extents_of(taps));
    std::map<int, Expr> positions;
    for (size_t i = 0; i < taps.size(); ++i) positions[taps[i].index] = at[i];
    Phase one = copy.phases[0];
    transform(one, [&](const Expr& root) { return ir::rewrite(ir::substitute(root, positions), folded); });
    nest.phases[0].stores.push_back(one.stores[0]);
  }
  const Tiling tiling{.vector = 1, .lanes = kWarpThreads, .threads = 8 * kWarpThreads, .unroll = 2};
  if (TilingRules(program, nest).objection(tiling)) return std::nullopt;
  return TiledNest{nest, tiling};
}

}  // namespace

std::optional<FilterCopy> copy_filters(Program& program, const FlatOperand& operand) {
  const std::vector<ir::Loop>& side = operand.side.merged();
  std::vector<ir::Loop> taps = operand.depth.merged();
  const ir::Loop channel = taps.back();
  taps.pop_back();
  const std::vector<Expr> reads = ir::outermost(operand.value, is_read);
  const auto filters = std::ranges::find_if(reads, [&](const Expr& read) {
    return ir::uses_index(read, channel.index) && !loops_used(read->operands.back(), taps).empty();
  });
  const std::vector<ir::Loop> batches = loops_used(operand.value, operand.batches);
  const std::vector<ir::Loop> rows = joined(joined(batches, side), operand.depth.merged());
  if (filters == reads.end() || !is_half(operand.type) || operand.depth.is_padded() || operand.side.is_padded() ||
      constant_of(channel.extent).value_or(1) % kWarpThreads != 0 || rows.size() > plan::kMaxRank ||
      !std::ranges::all_of(extents_of(rows), ir::is_length) ||
      Bounds(program).most(extents_of(rows)) < kFewestFilterElements) {
    return std::nullopt;
  }
  const auto last_axis_of = [&](const std::vector<ir::Loop>& loops) {
    const std::vector<Expr>& at = (*filters)->operands;
    return std::find_if(at.rbegin(), at.rend(), [&](const Expr& own) { return !loops_used(own, loops).empty(); })
        .base();
  };

  Program extended = program;
  const int copy = extended.add_temporary("operand", operand.type, extents_of(rows));
  const Nest nest{rows, {{.stores = {{copy, indices_of(rows), operand.value}}}}};
  // In the gradient of the input the channels are the filters' first axis, and the copy is a plain transposition.
  const auto launch = last_axis_of({channel}) > last_axis_of(side) ? with_taps_in_threads(extended, nest, taps)
                                                                   : turning_launch_of(extended, nest);
  if (!launch) return std::nullopt;
  program = std::move(extended);
  const std::vector<ir::Loop> axes = joined(batches, {operand.side.flat(), operand.depth.flat()});
  return FilterCopy{*launch, program.read(program.view(copy, operand.type, extents_of(axes)), indices_of(axes))};
}

}  // namespace tilewright::schedules
