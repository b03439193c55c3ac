#include "schedules/product/preamble.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/tensorize/limits.h"

namespace tilewright::schedules {
namespace {

constexpr Tiling kWarpForEachRow = {.along = 1, .vector = 8, .lanes = 32, .depth = 16};

}  // namespace

TiledNest tiled_preamble(const TiledProduct& work) {
  TiledNest tiled{work.preamble.value(), kWarpForEachRow};
  tiled.tiling.threads = work.tiling.warpgroups * tensorize::kWarpgroupThreads;
  return tiled;
}

int preamble_registers(const TiledProduct& work) {
  if (!work.preamble) return 0;
  int64_t longest = 0;
  for (const planning::Store& store : work.preamble->phases[0].stores) {
    ir::for_each_node(store.value, [&](const ir::Expr& expr) {
      if (ir::is_reduction(expr->op)) longest = std::max(longest, planning::constant_of(expr->extent()).value());
    });
  }
  const int64_t vectors = planning::ceil_div(longest, kWarpForEachRow.vector * kWarpForEachRow.lanes);
  return 32 + 4 * static_cast<int>(std::min<int64_t>(vectors, kWarpForEachRow.depth));
}

}  // namespace tilewright::schedules
