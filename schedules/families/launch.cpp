#include "schedules/families/launch.h"

#include "schedules/chain/chain_model.h"
#include "schedules/families/ranking/sort_cost.h"
#include "schedules/stencil/stencil_cost.h"
#include "schedules/tiling/tiling_cost.h"

namespace tilewright::schedules {

double estimate(const planning::Program& program, const Launches& launches, const SizePoint& point) {
  double total = 0;
  for (const Launch& launch : launches) {
    if (const auto* tiled = std::get_if<TiledNest>(&launch)) {
      total += sorts(program, tiled->nest) ? SortCost(program, tiled->nest, point).microseconds(tiled->tiling.threads)
                                           : TilingCost(program, tiled->nest, point).microseconds(tiled->tiling);
    } else if (const auto* chain = std::get_if<TiledChain>(&launch)) {
      total += ChainModel(program, chain->chain).microseconds(chain->tiling, point);
    } else if (const auto* stencil = std::get_if<TiledStencil>(&launch)) {
      total += stencil_microseconds(program.target, {program, *stencil, point}, stencil->threads);
    }
  }
  return total;
}

}  // namespace tilewright::schedules
