// The tiling of a copy that turns a tensor: it reads along its last row but one, and writes along its last.
#pragma once

#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

// As `launch_of`, but if the nest is such a copy, each load of a warp takes whole lines as far as alignment allows.
// Other tilings count on the L1 cache to keep a line for the next warp, and beside a product's rings little of that
// cache is left.
TiledNest turning_launch_of(planning::Program& program, const planning::Nest& nest);

// Whether a tiling is one that it gives to 16-bit elements. A warp's groups then share the lines of its few lanes.
bool is_turning_tiling(const Tiling& tiling);

}  // namespace tilewright::schedules
