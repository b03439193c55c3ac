#include "schedules/tiling/tiled_nest.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/merge_axes.h"
#include "schedules/tiling/tiling_cost.h"
#include "schedules/tiling/tiling_rules.h"

namespace tilewright::schedules {

using namespace planning;

constexpr size_t kMaxDefaultNodes = 200;

// A block that takes fewer terms than this takes longer to start than to run.
constexpr double kLeastTermsInBlock = 1024;

Nest with_enough_in_a_block(const Program& program, Nest nest) {
  if (program.target.is_host() || has_shared_tensors(program, nest) || has_serial_loops(nest)) return nest;
  Bounds bounds(program);
  double terms = 1;
  for (const ir::Loop& loop : shareable_loops(program, nest)) terms = std::max<double>(terms, bounds.most(loop.extent));
  while (nest.rows.size() > 2) {
    const auto second = nest.rows.end() - 2;
    const std::vector<ir::Expr> extents = {second[-1].extent, second->extent};
    if (terms * bounds.most({second->extent, nest.rows.back().extent}) >= kLeastTermsInBlock ||
        bounds.most(extents) > plan::kMaxExtent || !std::ranges::all_of(extents, ir::is_length)) {
      break;
    }
    const std::vector<ir::Expr> at = unflatten(ir::index(second->index), extents);
    transform(nest, [&](const ir::Expr& root) {
      return ir::substitute(root, {{second[-1].index, at[0]}, {second->index, at[1]}});
    });
    second->extent = product(extents);
    nest.rows.erase(second - 1);
  }
  return nest;
}

Tiling default_tiling(const Program& program, const Nest& nest) {
  const TilingRules rules(program, nest);
  // One tiling serves the whole range, and one made for its top would leave small sizes too few blocks.
  SizePoint middle;
  for (const SizeRange& range : program.sizes)
    middle.push_back(std::llround(std::sqrt(std::max<double>(range.min, 1) * static_cast<double>(range.max))));
  const TilingCost cost(program, nest, middle);
  std::optional<std::pair<double, Tiling>> best;
  for (int along = 0; along <= (rules.has_shareable_loops() ? 1 : 0); ++along) {
    for_each_setting<Tiling>(rules.knobs(along), {.along = along}, [&](const Tiling& tiling) {
      // Nothing measures this choice, so it stays modest.
      const size_t copies = static_cast<size_t>(tiling.vector) * tiling.unroll;
      if (rules.objection(tiling) || (copies > 1 && copies * rules.nodes() > kMaxDefaultNodes)) return;
      const double time = cost.microseconds(tiling);
      if (!best || time < best->first) best = {time, tiling};
    });
  }
  return best.value().second;
}

TiledNest launch_of(Program& program, Nest nest) {
  merge_loops(program, nest);
  nest = with_enough_in_a_block(program, std::move(nest));
  const Tiling tiling = default_tiling(program, nest);
  return {std::move(nest), tiling};
}

TiledNest launch_of(Program& program, const ir::Statement& definition) {
  return launch_of(program, nest_of(definition));
}

TiledNest fill(Program& program, int target, const std::function<ir::Expr(const std::vector<ir::Expr>&)>& value) {
  const auto loops = program.loops_over(program.tensor(target).shape);
  return launch_of(program, program.define(target, loops, value(indices_of(loops))));
}

TiledNest fill(Program& program, int target, int64_t value) {
  return fill(program, target,
              [&](const auto&) { return ir::number(value, ir::value_type(program.tensor(target).type)); });
}

}  // namespace tilewright::schedules
