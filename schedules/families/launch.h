// What a family decides: the launches of a step, each with its schedule.
#pragma once

#include <variant>
#include <vector>

#include "schedules/chain/chain.h"
#include "schedules/product/product.h"
#include "schedules/stencil/stencil.h"
#include "schedules/sweep/sweep.h"
#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

using Launch = std::variant<TiledNest, TiledProduct, TiledSweep, TiledChain, TiledStencil>;
using Launches = std::vector<Launch>;

// In microseconds, of the nests, chains and stencils alone: products and sweeps have models of their own.
double estimate(const planning::Program& program, const Launches& launches, const SizePoint& point);

}  // namespace tilewright::schedules
