#include <cmath>

#include "compiler/tensorize/limits.h"
#include "schedules/machine.h"
#include "schedules/product/product_model.h"

namespace tilewright::schedules {

std::function<double(const ProductTiling&)> ProductModel::cost_at(const SizePoint& point) const {
  return [this, extents = extents_at(point)](const ProductTiling& tiling) { return microseconds(tiling, extents); };
}

double ProductModel::microseconds(const ProductTiling& tiling, const Extents& extents) const {
  const Machine machine(program_.target);
  const bool is_hopper = program_.target.capability >= 90;
  const bool persists = is_hopper && tiling.store != ProductTiling::ThroughShared;
  const bool in_workspace = tiling.parts > 1 && tiling.split == ProductTiling::InWorkspace;
  const int cluster = tiling.cluster_m * tiling.cluster_n * (in_workspace ? 1 : tiling.parts);
  const auto tiles_along = [&](int side) {
    return std::ceil(extents.sides[side] / (tiling.tile(side) * tiling.cluster(side))) * tiling.cluster(side);
  };
  const double blocks = tiles_along(0) * tiles_along(1) * extents.batches * tiling.parts;
  const double steps = std::ceil(std::ceil(extents.depth / tiling.tile_k) / tiling.parts);

  // A cluster stays within one group of multiprocessors, so large ones leave some idle.
  const int resident = tensorize::resident_blocks(tiling.warpgroups, registers(tiling), shared_bytes(tiling));
  constexpr double kUsableShare[] = {1, 1, 0.89, 0.91, 0.84, 0.78, 0.8, 0.91};
  const double usable = std::floor(kUsableShare[cluster - 1] * machine.processors / cluster) * cluster;
  const bool streams = tiling.split == ProductTiling::Streamed;
  const double sharers = std::min<double>(usable * resident / blocks, tensorize::kMostSharersOfTile);
  const double turns = streams ? std::max(blocks / usable, 1 / sharers) : std::ceil(blocks / usable);
  const double together = streams ? resident : std::min<double>(turns, resident);

  // Cycles of one step: the tensor cores, the shared memory that feeds them, and the conversion.
  const double fragments = tiling.rows() / 64.0 * tiling.tile_k / 16;
  const double products = work_.products.size();
  const double stage = stage_bytes(tiling, 0) + stage_bytes(tiling, 1);
  const double tensor = products * fragments * std::max(tiling.columns() / 2.0, 16.0) * (is_hopper ? 1 : 2);
  const double feed =
      (stage + stage_bytes(tiling, tiling.swap) + products * fragments * tiling.columns() * 32 * (is_hopper ? 1 : 2)) /
      128;
  const double conversion =
      converted_side_ < 0 ? 0 : operands_[tiling.swap] * fragments * (tiles_.size() > 2 ? 22 : 17);
  // A lone warpgroup cannot hide its own waits.
  const double exposed =
      (100 + conversion * (tiling.overlap ? 1 : 2) + (conversion > 0 && !tiling.overlap ? tiling.tile_k : 0)) /
      std::pow(tiling.warpgroups * together, 1.5);
  const double compute = turns * steps * (std::max({tensor, feed, conversion * 1.3}) + 0.3 * conversion + exposed) /
                         machine.cycles_per_microsecond;

  double unique = extents.batches * extents.sides[0] * extents.sides[1] * 2;
  double fetched = 0;
  for (int side = 0; side < 2; ++side) {
    const double filled = std::min(extents.sides[side] / tiling.tile(side), 1.0);
    unique += extents.batches * extents.sides[side] / tiling.tile(side) * extents.depth / tiling.tile_k *
              stage_bytes(tiling, side);
    fetched += steps * stage_bytes(tiling, side) * (0.3 + 0.7 * filled) / tiling.cluster(1 - side);
  }
  double narrowest = 256;
  for (const Tile& tile : tiles_) {
    if (tile.is_operand && tile.side == (extents.sides[1] >= extents.sides[0] ? 1 : 0))
      narrowest = std::min(narrowest, (tile.is_depth_major ? tiling.tile_k : tiling.tile(tile.side)) * tile.bits / 8.0);
  }
  const double memory = unique / machine.bytes_per_microsecond * (1 + 0.025 * (256 / narrowest - 1));
  const double cache =
      std::max(blocks * fetched / machine.cache_bytes_per_microsecond, turns * fetched / machine.bytes_per_processor);
  const double latency = turns / together * steps * 1.3 * machine.memory_latency / (tiling.stages - 0.8);
  // Multiprocessors that get one block more than others finish late.
  const double imbalance =
      turns > 1 || streams ? turns * usable / blocks : std::max(0.72 * machine.processors / blocks, 1.0);
  const double slowest = std::max({compute, memory * (0.8 + 0.2 * imbalance), cache, latency});

  const double results = products * std::min<double>(tiling.tile_m, extents.sides[0]) * tiling.tile_n;
  const double per_result = tiling.stores_by_tma()                  ? 3e-5
                            : tiling.store == ProductTiling::Direct ? 6e-5
                            : cluster > 1                           ? 12e-5
                                                                    : 7e-5;
  const double endings = tiling.store == ProductTiling::Deferred ? 0.75 + 0.3 * std::ceil(turns) : std::ceil(turns);
  double ending = endings * results * per_result + (persists ? 1 : turns / together) * 1.2 + (cluster > 1 ? 0.3 : 0);
  if (in_workspace) ending += 1.2 + blocks * results * 7 / machine.cache_bytes_per_microsecond;
  if (streams) ending += 0.7 + (1 + std::ceil(sharers)) * (0.3 + products * tiling.tile_m * tiling.tile_n * 4e-5);
  const bool is_skinny = std::min(extents.sides[0], extents.sides[1]) <= tensorize::kSkinnyExtent;
  // The next launch overlaps this one only where both fit a multiprocessor.
  const double overlap = is_hopper && resident > together ? (tiling.warm > 0 ? 1.2 : 0.7) : 0;
  return machine.launch + slowest + 0.08 * (compute + memory + cache + latency - slowest) + ending - overlap +
         (is_skinny ? 0.01 : 0.1 * slowest) * (tiling.warm + tiling.lead);
}

}  // namespace tilewright::schedules
