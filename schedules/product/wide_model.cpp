// These figures come from the data sheets and from counting instructions. They have not been fitted to timings.
#include "schedules/product/wide_model.h"

namespace tilewright::schedules {
namespace {

constexpr int kFloatsInLoad = 4;
constexpr int kAddressingRegisters = 32;
constexpr int kCopyingRegisters = 24;    // Before Hopper.
constexpr int kCyclesOfLoad = 2;         // Of shared memory, for a warp's f64 or shared vectors.
constexpr double kLoopInstructions = 2;  // For each term.
constexpr double kRoundingCycles = 8;    // Of an element to TF32, without a copy engine to do it.
// What cuBLAS reaches of the rates at which its instructions could issue.
constexpr double kFmaShare = 0.87;
constexpr double kMmaShare = 0.92;
// Of FMAs whose factors come in vectors along k, and so collide in the register banks.
constexpr double kCollisionFactor = 1.18;
constexpr double kSliceWaitCycles = 120;
constexpr double kTermWaitCycles = 6;

// One operand along k is loaded element by element instead, if it is that of the shorter side.
bool has_vectors_along_k(bool rows_along_k, bool columns_along_k, const tensorize::ThreadTile& tile) {
  if (rows_along_k == columns_along_k) return rows_along_k;
  return rows_along_k ? tile.rows > tile.columns : tile.columns > tile.rows;
}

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
  const bool collides = has_vectors_along_k(is_depth_major_[tiling.swap], is_depth_major_[1 - tiling.swap], tile);
  return others + (collides ? kFloatsInLoad * std::min(rows, columns) + 16 : rows + columns + 8);
}

double WideModel::cycles(const ProductTiling& tiling, double together) const {
  const tensorize::ThreadTile tile = thread_tile(tiling);
  const double sums = products_ * tile.rows * tile.columns;
  const double elements =
      tile.rows * operands_[tiling.swap] + tile.columns * operands_[1 - tiling.swap] / (uses_fma_ ? 1.0 : 2.0);
  // A load brings four terms' elements, or four elements of a term.
  double loads = elements / kFloatsInLoad;
  double loading = loads * kCyclesOfLoad;
  // What one warp takes of its quarter of the multiprocessor, for a term.
  double issuing = sums * (is_hopper_ ? 1 : 2);
  if (uses_fma_) {
    const bool collides = has_vectors_along_k(is_depth_major_[tiling.swap], is_depth_major_[1 - tiling.swap], tile);
    const int singly = !collides && is_depth_major_[0] != is_depth_major_[1] ? std::min(tile.rows, tile.columns) : 0;
    loads += singly * (1 - 1.0 / kFloatsInLoad);
    loading += singly * (1 - 1.0 * kCyclesOfLoad / kFloatsInLoad);
    issuing = (issuing * (collides && is_hopper_ ? kCollisionFactor : 1) + loads + kLoopInstructions) / kFmaShare;
  } else {
    issuing = (is_f64_ ? issuing : std::max(sums / 4, loads * kRoundingCycles)) / kMmaShare + loads / 4;
  }
  const double warps = tiling.warpgroups * together;
  const double waiting = (kSliceWaitCycles + kTermWaitCycles * tiling.tile_k) / (warps * warps);
  return tiling.warpgroups * (tiling.tile_k * std::max(issuing, tensorize::kWarpsInGroup * loading) + waiting);
}

}  // namespace tilewright::schedules
