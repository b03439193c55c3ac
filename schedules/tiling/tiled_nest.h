// A nest with its tiling: one launch.
#pragma once

#include <functional>
#include <vector>

#include "schedules/tiling/tiling.h"

namespace tilewright::schedules {

struct TiledNest {
  planning::Nest nest;
  Tiling tiling;
};

// A GPU's block spans the last two rows. Where those hold little work, the rows before them join the last but one.
planning::Nest with_enough_in_a_block(const planning::Program& program, planning::Nest nest);

// The best legal tiling by the cost model.
Tiling default_tiling(const planning::Program& program, const planning::Nest& nest);

// With its loops merged, and that tiling.
TiledNest launch_of(planning::Program& program, planning::Nest nest);
TiledNest launch_of(planning::Program& program, const ir::Statement& definition);
// `target[…] = value(…)` over the whole of a tensor.
TiledNest fill(planning::Program& program, int target,
               const std::function<ir::Expr(const std::vector<ir::Expr>&)>& value);
TiledNest fill(planning::Program& program, int target, int64_t value);

}  // namespace tilewright::schedules
