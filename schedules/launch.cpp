#include "schedules/launch.h"

#include "compiler/planning/merge_axes.h"
#include "schedules/tiling/tiling_model.h"

namespace tilewright::schedules {

using namespace planning;

Launch launch_of(Program& program, Nest nest) {
  merge_loops(program, nest);
  const Tiling tiling = default_tiling(program, nest);
  return {TiledNest{std::move(nest), tiling}};
}

Launch launch_of(Program& program, const ir::Statement& definition) { return launch_of(program, nest_of(definition)); }

Launch fill(Program& program, int target, const std::function<ir::Expr(const std::vector<ir::Expr>&)>& value) {
  const auto loops = program.loops_over(program.tensor(target).shape);
  return launch_of(program, program.define(target, loops, value(indices_of(loops))));
}

Launch fill(Program& program, int target, int64_t value) {
  return fill(program, target,
              [&](const auto&) { return ir::number(value, ir::value_type(program.tensor(target).type)); });
}

double estimate(const Program& program, const Launches& launches, const SizePoint& point) {
  double total = 0;
  for (const Launch& launch : launches) {
    if (const auto* tiled = std::get_if<TiledNest>(&launch.work)) {
      total += TilingCost(program, tiled->nest, point).microseconds(tiled->tiling);
    }
  }
  return total;
}

}  // namespace tilewright::schedules
