// Brings a product's operands into forms that tensor cores can be fed from: a tile as it lies in memory, or a
// tile of codes with scales and zero points. Anything else is first computed into the workspace.
#pragma once

#include "compiler/tensorize/limits.h"
#include "schedules/product/product.h"
#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

struct PreparedProduct {
  std::vector<TiledNest> before;
  TiledProduct work;  // Without its tiling.
  std::vector<TiledNest> after;
};

// With `skips`, each batch runs over its live terms alone.
std::optional<PreparedProduct> prepare_product(planning::Program& program, const planning::Nest& nest,
                                               bool skips = false);

inline tensorize::Engine engine_of(const planning::Program& program, const TiledProduct& work) {
  return tensorize::engine_of(work.products[0].type, work.products[0].is_tf32, program.target.capability >= 90);
}

// Whether a tile holds codes that become the operand in registers: as 16-bit floats, or turned to lie along k.
bool is_converted(const planning::Program& program, const TiledProduct& work, const TileRead& tile);
inline bool is_per_element(const TileRead& tile) {
  return tile.axis >= 0 && tile.depth_axis >= 0 && tile.group == 1 && !tile.choice;
}
inline bool is_depth_major(const TileRead& tile) { return tile.depth_axis > tile.axis; }

}  // namespace tilewright::schedules
