// What a product's model knows of tiles that are no plain boxes of a matrix. These figures are counted from the
// instructions, and have not been fitted to timings.
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/tensorize/limits.h"
#include "schedules/common/instructions.h"
#include "schedules/product/product_model.h"

namespace tilewright::schedules {
namespace {

using tensorize::kWarpgroupThreads;

constexpr int kPieceBytes = 16;
constexpr int kThreadsInLine = 8;
constexpr int kScalarThreadsInLine = 4;
// A thread's registers: for its loops, and for the address of each of its lines and each value under way.
constexpr int kLoopRegisters = 48;
constexpr int kLineRegisters = 4;
// Cycles of a multiprocessor: for each slice, for a warp's copy, and for a warp's load of one element each.
constexpr double kSliceCycles = 120;
constexpr double kAsyncCopyCycles = 11;
constexpr double kScalarLoadCycles = 5;
// A turn of computed elements waits for its loads.
constexpr double kTurnCycles = 700;
// The loading warps have no others beside them to hide a library function's length, less its rare paths.
constexpr double kLongestPathInstructions = 25;

bool is_scalar(const TileLoad& load) { return load.route == TileLoad::Elements && load.width == 1; }

}  // namespace

const char* ProductModel::objection_to_source(const Tile& tile, const ProductTiling& tiling) const {
  if (tile.source->depth_run % tiling.tile_k != 0) return "a slice must lie within one turn of the outer sums";
  return tile.source->load.is_by_threads() && tiling.cluster(1 - tile.side) > 1 ? "threads cannot multicast a tile"
                                                                                : nullptr;
}

int ProductModel::loading_registers(const ProductTiling& tiling) const {
  const int threads = kWarpgroupThreads * (loading_warps_ > 1 ? 1 : tiling.warpgroups);
  int registers = 0;
  for (const Tile& tile : tiles_) {
    if (!tile.source || !tile.source->load.is_by_threads()) continue;
    const TileLoad& load = tile.source->load;
    const int rounds = static_cast<int>(
        planning::ceil_div(tile.lines(tiling) * (is_scalar(load) ? kScalarThreadsInLine : kThreadsInLine), threads));
    const int values = load.route == TileLoad::Vectors ? 0 : is_scalar(load) ? 8 : 4 * tile.reads;
    registers += rounds * (kLineRegisters + values);
  }
  return registers + (loading_warps_ > 1 ? kLoopRegisters : 0);
}

double ProductModel::loading_cycles(const Tile& tile, const ProductTiling& tiling, double together) const {
  const TileLoad& load = tile.source->load;
  const double bytes = static_cast<double>(tile.lines(tiling)) * tile.row_bytes(tiling) / 32;
  const double elements = bytes / unit_bytes(tile.type);
  if (load.route == TileLoad::Vectors) {
    // All tiles enter the multiprocessor by one port. Short runs of a window mostly come from its own cache.
    const bool is_cached = load.overlaps && load.width * unit_bytes(tile.type) < kPieceBytes;
    double bytes_in = 0;
    for (int side = 0; side < 2; ++side) {
      if (side != tile.side || !is_cached)
        bytes_in += static_cast<double>(stage_bytes(tiling, side)) / tiling.cluster(1 - side);
    }
    return kSliceCycles / together + std::max(elements / load.width * kAsyncCopyCycles,
                                              bytes_in / tensorize::kWidestSwizzle * constants_.line_cycles);
  }
  const double turns = static_cast<double>(tile.row_bytes(tiling)) / kPieceBytes /
                       (is_scalar(load) ? kScalarThreadsInLine : kThreadsInLine);
  const double loads =
      tile.reads * elements * (is_scalar(load) ? kScalarLoadCycles : 2 * kAsyncCopyCycles / load.width);
  return (kSliceCycles + std::max(turns, 1.0) * kTurnCycles) / together + loads + elements * tile.instructions / 2;
}

void ProductModel::describe_source(Tile& tile) const {
  planning::Bounds bounds(program_);
  double stored = 0;
  ir::for_each_node(tile.source->value, [&](const ir::Expr& expr) {
    tile.instructions += std::min(code_length_of(expr, false), kLongestPathInstructions);
    if (!planning::is_read(expr)) return;
    ++tile.reads;
    stored += bounds.most(program_.tensor(expr->id).shape);
  });
  const double loaded = largest_.batches * largest_.sides[tile.side] * largest_.depth;
  if (tile.source->load.overlaps) tile.distinct_share = std::min(stored / loaded, 1.0);
}

}  // namespace tilewright::schedules
