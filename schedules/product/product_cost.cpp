// The constants are fitted to several thousand timed products on an H100 and an H200.
#include <cmath>
#include <numeric>

#include "compiler/tensorize/limits.h"
#include "schedules/common/machine.h"
#include "schedules/product/product_model.h"

namespace tilewright::schedules {

struct ProductModel::Grid {
  std::array<double, 2> clusters;  // Along each side.
  int cluster;
  double blocks;
  double steps;
  double turns;     // The tiles that the busiest multiprocessor takes,
  double together;  // and how many of them at once.
  double sharers;   // Of one tile, under stream-K.
  double imbalance;
  bool leaves_room;  // For the next launch's blocks.
};

std::function<double(const ProductTiling&)> ProductModel::cost_at(const SizePoint& point) const {
  return [this, extents = extents_at(point)](const ProductTiling& tiling) {
    const Grid grid = grid_of(tiling, extents);
    const Machine machine(program_.target);
    const double latency =
        grid.turns / grid.together * grid.steps * 1.35 * machine.memory_latency / (tiling.stages - 1.3);
    const double loop = soft_maximum(
        {multiplying(tiling, grid), fetching(tiling, extents, grid), copying(tiling, extents, grid), latency});
    const bool is_skinny = std::min(extents.sides[0], extents.sides[1]) <= tensorize::kSkinnyExtent;
    return machine.launch + loop + ending(tiling, extents, grid) - (grid.leaves_room ? 0.4 : 0) +
           (is_skinny ? 0.01 : 0.1 * loop) * (tiling.warm + tiling.lead + tiling.evict);
  };
}

ProductModel::Grid ProductModel::grid_of(const ProductTiling& tiling, const Extents& extents) const {
  Grid grid{};
  for (int side = 0; side < 2; ++side)
    grid.clusters[side] = std::ceil(extents.sides[side] / (tiling.tile(side) * tiling.cluster(side)));
  const int peers = tiling.cluster_m * tiling.cluster_n;
  grid.cluster = peers * (tiling.split == ProductTiling::InCluster ? tiling.parts : 1);
  grid.blocks = grid.clusters[0] * grid.clusters[1] * peers * extents.batches * tiling.parts;
  grid.steps = std::ceil(std::ceil(extents.depth / tiling.tile_k) / tiling.parts);

  // A cluster stays within one group of multiprocessors, so large ones leave some idle.
  constexpr double kUsableShare[] = {1, 1, 0.89, 0.91, 0.84, 0.78, 0.8, 0.91};
  const double processors = kUsableShare[grid.cluster - 1] * Machine(program_.target).processors;
  const double usable = std::max(std::floor(processors / grid.cluster), 1.0) * grid.cluster;
  const int resident = tensorize::resident_blocks(tiling.warpgroups, registers(tiling), shared_bytes(tiling));
  const bool streams = tiling.split == ProductTiling::Streamed;
  grid.sharers = std::min<double>(usable * resident / grid.blocks, tensorize::kMostSharersOfTile);
  grid.turns = streams ? std::max(grid.blocks / usable, 1 / grid.sharers) : std::ceil(grid.blocks / usable);
  grid.together = streams ? resident : std::min<double>(grid.turns, resident);
  grid.imbalance = grid.turns > 1 || streams ? grid.turns * usable / grid.blocks : 1;
  grid.leaves_room = program_.target.capability >= 90 && resident > grid.together;
  return grid;
}

// The tensor cores or the shared memory that feeds them, and the conversion.
double ProductModel::multiplying(const ProductTiling& tiling, const Grid& grid) const {
  const double slowness = program_.target.capability >= 90 ? 1 : 2;
  const double fragments = tiling.rows() / 64.0 * depth_of(tiling);
  const double instructions = static_cast<double>(work_.products.size()) * fragments * slowness;
  const double tensor = instructions * std::max(tiling.columns() / 2.0, 7.0);
  const double feed = (stage_bytes(tiling, 0) + stage_bytes(tiling, 1) + stage_bytes(tiling, tiling.swap) +
                       instructions * tiling.columns() * 32) /
                      212;
  double conversion = 0;
  const double transposing = is_integer(work_.products[0].type) ? 6 : 13;
  for (const Tile& tile : tiles_) {
    if (tile.side == converted_side_)
      conversion += fragments * (!tile.is_operand ? 9 : tile.is_depth_major ? 33 : transposing);
  }
  // A lone warpgroup cannot hide its own waits.
  const double waits = 14 + 0.1 * (conversion == 0 || tiling.overlap ? conversion : 2 * conversion + tiling.tile_k);
  const double step = std::max(tensor, feed) + conversion + waits / (tiling.warpgroups * grid.together);
  return grid.turns * grid.steps * step / Machine(program_.target).cycles_per_microsecond;
}

// From device memory, and from the L2 cache.
double ProductModel::fetching(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const {
  const int longer = extents.sides[1] >= extents.sides[0] ? 1 : 0;
  double unique = extents.batches * extents.sides[0] * extents.sides[1] * 2;
  double fetched = 0;
  for (int side = 0; side < 2; ++side) {
    const double tiles = extents.sides[side] / tiling.tile(side);
    // Streaming blocks are at different k, so they share less through the cache.
    const bool is_reread = tiling.split == ProductTiling::Streamed && side == longer && grid.clusters[1 - side] > 1;
    unique +=
        extents.batches * tiles * extents.depth / tiling.tile_k * stage_bytes(tiling, side) * (is_reread ? 1.5 : 1);
    fetched += grid.steps * stage_bytes(tiling, side) * std::min(tiles, 1.0) / tiling.cluster(1 - side);
  }
  int run = 256;
  for (const Tile& tile : tiles_) {
    if (tile.is_operand && tile.side == longer) run = std::gcd(run, tile.row_bytes(tiling));
  }
  const double memory = unique / (1.09 * Machine(program_.target).bytes_per_microsecond) *
                        (1 + 0.01 * (256.0 / run - 1)) * (1 + 0.12 * (grid.imbalance - 1));
  return soft_maximum({memory, fetched * std::max(grid.blocks / 1e7, grid.turns / 1.5e5)});
}

// The copy engine pays for each box and each line, and most for a line of zeros past the tensor's end.
double ProductModel::copying(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const {
  double cycles = 0;
  for (const Tile& tile : tiles_) {
    const int boxes = tile.is_operand ? tile.row_bytes(tiling) / std::gcd(tile.row_bytes(tiling), 128) : 1;
    const double length = tiling.tile(tile.side);
    const double lines = !tile.is_operand      ? 0
                         : tile.is_depth_major ? length + 5 * std::max(length - extents.sides[tile.side], 0.0)
                                               : tiling.tile_k;
    cycles += boxes * (39 + 2.4 * lines / tiling.cluster(1 - tile.side));
  }
  return grid.turns * grid.steps * cycles / Machine(program_.target).cycles_per_microsecond;
}

// Bringing the parts together, and storing.
double ProductModel::ending(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const {
  const auto products = static_cast<double>(work_.products.size());
  const double results = products * std::min<double>(tiling.tile_m, extents.sides[0]) * tiling.tile_n;
  const bool has_parts = tiling.parts > 1;
  const double per_result = tiling.stores_by_tma()                                  ? 6e-5
                            : tiling.store == kDirect                               ? 11e-5
                            : has_parts && tiling.split == ProductTiling::InCluster ? 17e-5
                                                                                    : 9e-5;
  const double tiles = std::ceil(grid.turns);
  const bool persists = program_.target.capability >= 90 && tiling.store != kThroughShared;
  double time = (tiling.store == kDeferred ? 0.75 + 0.3 * tiles : tiles) * results * per_result +
                (persists ? 0.3 : 0.6 * grid.turns / grid.together - 0.3) + (grid.cluster > 1 ? 0.27 : 0);
  // The figures above cover a scale or a bias. More idles the tensor cores, unless another block keeps them busy.
  time += tiles * results / products / tiling.parts * std::max(epilogue_instructions_ - 4, 0.0) /
          (128 * Machine(program_.target).cycles_per_microsecond) * (grid.together > 1 ? 0.3 : 1);
  if (has_parts && tiling.split == ProductTiling::InWorkspace) time += 1 + grid.blocks * results * 1.27e-6;
  if (tiling.split == ProductTiling::Streamed)
    time += 0.7 + (1 + std::ceil(grid.sharers)) * (0.12 + products * tiling.tile_m * tiling.tile_n * 4e-5);
  return time;
}

}  // namespace tilewright::schedules
