// These figures come from the data sheets and from counting instructions. They have not been fitted to timings.
#include "schedules/product/wide_model.h"

namespace tilewright::schedules {
namespace {

constexpr int kFloatsInLoad = 4;
constexpr int kAddressingRegisters = 32;
constexpr int kCopyingRegisters = 24;    // Before Hopper.
constexpr int kCyclesOfLoad = 2;         // Of shared memory, for a warp's f64 or shared vectors.
constexpr double kLoopInstructions = 3;  // For each term.
constexpr double kRoundingCycles = 8;    // Of an element to TF32, without a copy engine to do it.
// What the best kernels reach of the peak rates.
constexpr double kFmaShare = 0.82;
constexpr double kMmaShare = 0.92;
// Of FMAs whose factors both come in vectors along k, and so collide in the register banks.
constexpr double kCollisionFactor = 1.2;
constexpr double kSliceWaitCycles = 120;
constexpr double kTermWaitCycles = 6;

}  // namespace

WideModel::WideModel(const planning::Program& program, const TiledProduct& work)
    : is_hopper_(program.target.capability >= 90),
      uses_fma_(engine_of(program, work) == tensorize::Engine::Fma),
      is_f64_(work.products[0].type == ElementType::F64),
      products_(static_cast<int>(work.products.size())) {
  for (const TileRead& tile : work.tiles) {
    ++operands_[tile.side];
    is_depth_major_[tile.side] = is_depth_major_[tile.side] || is_depth_major(tile);
  }
}

tensorize::ThreadTile WideModel::thread_tile(const ProductTiling& tiling) const {
  return tensorize::thread_tile(tiling.rows() / (tensorize::kWarpgroupRows * tiling.warpgroups), tiling.columns(),
                                uses_fma_, !is_depth_major_[tiling.swap] && is_depth_major_[1 - tiling.swap]);
}

int WideModel::registers(const ProductTiling& tiling) const {
  const tensorize::ThreadTile tile = thread_tile(tiling);
  const int rows = tile.rows * operands_[tiling.swap];
  const int columns = tile.columns * operands_[1 - tiling.swap];
  const int others = kAddressingRegisters + (is_hopper_ ? 0 : kCopyingRegisters);
  if (!uses_fma_) return others + 2 * (rows + columns / 2) + 16;
  const auto held = [&](int side, int count) { return count * (is_depth_major_[side] ? kFloatsInLoad : 2); };
  if (is_depth_major_[0] && is_depth_major_[1]) return others + kFloatsInLoad * std::min(rows, columns) + 16;
  return others + held(tiling.swap, rows) + held(1 - tiling.swap, columns) - 8;
}

double WideModel::cycles(const ProductTiling& tiling, double together) const {
  const tensorize::ThreadTile tile = thread_tile(tiling);
  const double sums = products_ * tile.rows * tile.columns;
  const double elements =
      tile.rows * operands_[tiling.swap] + tile.columns * operands_[1 - tiling.swap] / (uses_fma_ ? 1.0 : 2.0);
  // A load brings four terms' elements, or four elements of a term.
  const double loads = elements / kFloatsInLoad;
  // What one warp takes of its quarter of the multiprocessor, for a term.
  double issuing = sums * (is_hopper_ ? 1 : 2);
  if (uses_fma_) {
    const bool collides = is_hopper_ && is_depth_major_[0] && is_depth_major_[1];
    issuing = (issuing * (collides ? kCollisionFactor : 1) + loads + kLoopInstructions) / kFmaShare;
  } else {
    issuing = (is_f64_ ? issuing : std::max(sums / 4, loads * kRoundingCycles)) / kMmaShare + loads / 4;
  }
  const double loading = tensorize::kWarpsInGroup * loads * kCyclesOfLoad;
  const double warps = tiling.warpgroups * together;
  const double waiting = (kSliceWaitCycles + kTermWaitCycles * tiling.tile_k) / (warps * warps);
  return tiling.warpgroups * (tiling.tile_k * std::max(issuing, loading) + waiting);
}

}  // namespace tilewright::schedules
