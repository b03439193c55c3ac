#include <cmath>
#include <numeric>

#include "compiler/planning/bounds.h"
#include "compiler/tensorize/limits.h"
#include "schedules/common/machine.h"
#include "schedules/product/product_model.h"

namespace tilewright::schedules {
namespace {

// By the blocks of a cluster, from 1. A cluster stays within one group of multiprocessors, so large ones leave some
// idle.
constexpr double kUsableShare[] = {1, 1, 0.89, 0.91, 0.84, 0.78, 0.8, 0.91};
constexpr int kLongRunBytes = 256;  // Device memory gains nothing from longer ones.
constexpr double kCrowdedResultUs = 2e-4;
constexpr double kLongestHintedSide = 128;  // Of a plain product that gains from hints to the cache.
constexpr double kCachedBytes = 40 << 20;
constexpr int kInstructionDepthBytes = 32;
constexpr int kInstructionsPerCycle = 128;  // Of a multiprocessor's threads.
// The middles of the fifths of a normal distribution.
constexpr std::array kFifths = {-1.28, -0.52, 0.0, 0.52, 1.28};

int result_bytes(const TiledProduct& work) { return std::max(bits_of(work.products[0].type) / 8, 2); }

}  // namespace

struct ProductModel::Grid {
  std::array<double, 2> clusters;  // Along each side.
  int cluster;
  double blocks;
  double slices;    // Of one task.
  double waves;     // The tasks that the busiest multiprocessor takes,
  double together;  // and how many of them at once.
  double sharers;   // Of one tile, under stream-K.
  double imbalance;
  bool leaves_room;  // For the next launch's blocks.
};

ProductModel::Extents ProductModel::typical_extents_at(const SizePoint& point) const {
  Extents extents = extents_at(point);
  planning::Bounds bounds(program_, point);
  if (work_.live) extents.depth = std::max(work_.live->mean_length(bounds, work_.nest.rows), 1.0);
  if (!work_.groups) return extents;
  const double groups = std::max<double>(bounds.most(work_.groups->count), 1);
  if (work_.groups->cut_depth) {
    extents.depth = extents.depth / groups + tensorize::fragment_depth(work_.products[0].type);
    return extents;
  }
  const double used = groups * (1 - std::pow(1 - 1 / groups, extents.sides[0]));
  extents.batches *= used / std::max<double>(bounds.most(work_.groups->group.extent), 1);
  extents.sides[0] /= used;
  extents.deviation = std::sqrt(extents.sides[0] * (1 - 1 / used));
  return extents;
}

ProductKind ProductModel::kind_at(const SizePoint& point) const {
  const bool is_busy = is_plain() && program_.target.capability >= 90 && std::ranges::min(extents_at(point).sides) > 64;
  return is_busy ? ProductKind::Busy : ProductKind::General;
}

std::function<double(const ProductTiling&)> ProductModel::cost_at(const SizePoint& point) const {
  return cost_at(point, constants_for(kind_at(point)));
}

std::function<double(const ProductTiling&)> ProductModel::cost_at(const SizePoint& point,
                                                                  const ProductConstants& constants) const {
  ProductModel model = *this;
  model.constants_ = constants;
  return [model, extents = typical_extents_at(point)](const ProductTiling& tiling) {
    return model.whole(tiling, extents);
  };
}

double ProductModel::whole(const ProductTiling& tiling, const Extents& extents) const {
  const Grid grid = grid_of(tiling, extents);
  const Machine machine(program_.target);
  const double latency = grid.waves / grid.together * grid.slices * constants_.latency_factor * machine.memory_latency /
                         (tiling.stages - constants_.occupied_stages);
  const double throttling = 1 + constants_.throttling_share * grid.blocks / grid.waves / machine.processors;
  const double loop = soft_maximum({throttling * multiplying(tiling, grid), fetching(tiling, extents, grid),
                                    copying(tiling, extents, grid), latency});
  const double longest_hinted = is_plain() ? kLongestHintedSide : tensorize::kSkinnyExtent;
  const double hint =
      std::ranges::min(extents.sides) <= longest_hinted ? constants_.skinny_hint_us : constants_.hint_share * loop;
  const bool turns = tiling.stores_by_tma() && tiling.swap == stored_side_ && !has_sources_;
  return machine.launch + loop * (turns ? 1 + constants_.turning_share : 1) + ending(tiling, extents, grid) -
         (grid.leaves_room ? constants_.early_launch_us : 0) + hint * (tiling.warm + tiling.lead + tiling.evict);
}

ProductModel::Grid ProductModel::grid_of(const ProductTiling& tiling, const Extents& extents) const {
  Grid grid{};
  for (int side = 0; side < 2; ++side)
    grid.clusters[side] = std::ceil(extents.sides[side] / (tiling.tile(side) * tiling.cluster(side)));
  if (extents.deviation > 0) {
    grid.clusters[0] = 0;
    for (const double fifth : kFifths) {
      const double rows = std::max(extents.sides[0] + fifth * extents.deviation, 1.0);
      grid.clusters[0] += std::ceil(rows / (tiling.tile_m * tiling.cluster_m)) / kFifths.size();
    }
  }
  const int multicast_blocks = tiling.cluster_m * tiling.cluster_n;
  grid.cluster = multicast_blocks * (tiling.split == ProductTiling::InCluster ? tiling.parts : 1);
  grid.blocks = grid.clusters[0] * grid.clusters[1] * multicast_blocks * extents.batches * tiling.parts;
  grid.slices = std::ceil(std::ceil(extents.depth / tiling.tile_k) / tiling.parts);

  const double processors = kUsableShare[grid.cluster - 1] * Machine(program_.target).processors;
  const double usable = std::max(std::floor(processors / grid.cluster), 1.0) * grid.cluster;
  const int resident = resident_blocks(tiling, registers(tiling));
  const bool streams = tiling.split == ProductTiling::Streamed;
  grid.sharers = std::min<double>(usable * resident / grid.blocks, tensorize::kMostSharersOfTile);
  grid.waves = streams ? std::max(grid.blocks / usable, 1 / grid.sharers) : std::ceil(grid.blocks / usable);
  grid.together = streams ? resident : std::min<double>(grid.waves, resident);
  grid.imbalance = grid.waves > 1 || streams ? grid.waves * usable / grid.blocks : 1;
  grid.leaves_room = program_.target.capability >= 90 && resident > grid.together;
  return grid;
}

// The tensor cores or the shared memory that feeds them, and the conversion.
double ProductModel::multiplying(const ProductTiling& tiling, const Grid& grid) const {
  if (wide_)
    return grid.waves * grid.slices * wide_->cycles(tiling, grid.together) /
           Machine(program_.target).cycles_per_microsecond;
  const double slowness = program_.target.capability >= 90 ? 1 : constants_.ampere_factor;
  const double fragments = static_cast<double>(tiling.rows()) / tensorize::kWarpgroupRows * depth_of(tiling);
  const double instructions = static_cast<double>(work_.products.size()) * fragments * slowness;
  const double tensor =
      instructions * std::max(tiling.columns() * constants_.column_cycles, constants_.least_instruction_cycles);
  const double feed = (stage_bytes(tiling, 0) + stage_bytes(tiling, 1) + stage_bytes(tiling, tiling.swap) +
                       instructions * tiling.columns() * kInstructionDepthBytes) /
                      constants_.shared_bytes_per_cycle;
  double conversion = 0;
  const double across =
      !is_half(work_.products[0].type) ? constants_.fragment_transposing_cycles : constants_.fragment_conversion_cycles;
  for (const Tile& tile : tiles_) {
    if (tile.side != converted_side_) continue;
    const bool transposes = !tile.is_depth_major && (tile.packing.pitch(tile.type) > 0 || work_.products[0].is_tf32);
    const double converting = transposes ? across : constants_.depth_major_fragment_conversion_cycles;
    // A chosen scale is loaded for each of a thread's eight elements.
    conversion +=
        fragments * (tile.is_operand ? converting : constants_.fragment_scaling_cycles * (tile.choice ? 8 : 1));
  }
  // A lone warpgroup cannot hide its own waits.
  const double exposed =
      conversion == 0 || tiling.overlap ? conversion : constants_.serial_conversion_factor * conversion + tiling.tile_k;
  const double waits = constants_.slice_wait_cycles + constants_.conversion_wait_share * exposed;
  // While one warpgroup promotes its sums, the tensor cores work only if there is another.
  const double promoting = promotion_ ? (tensor / tiling.warpgroups + promotion_->cycles(tiling)) / grid.together : 0;
  const double slice = std::max({tensor, feed, promoting}) + conversion + waits / (tiling.warpgroups * grid.together);
  return grid.waves * grid.slices * slice / Machine(program_.target).cycles_per_microsecond;
}

// From device memory, and from the L2 cache.
double ProductModel::fetching(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const {
  const int longer = extents.sides[1] >= extents.sides[0] ? 1 : 0;
  double unique = extents.batches * extents.sides[0] * extents.sides[1] * result_bytes(work_);
  double fetched = 0;
  for (int side = 0; side < 2; ++side) {
    const double tiles = extents.sides[side] / tiling.tile(side);
    const bool is_reread = tiling.split == ProductTiling::Streamed && side == longer && grid.clusters[1 - side] > 1;
    double whole = tiles * extents.depth / tiling.tile_k * stage_bytes(tiling, side);
    for (const Tile& tile : tiles_) whole *= tile.side == side ? tile.distinct_share : 1;
    const double of_task = grid.slices * stage_bytes(tiling, side) * std::min(tiles, 1.0) / tiling.cluster(1 - side);
    unique += extents.batches * whole * (is_reread ? constants_.streamed_reread_factor : 1);
    fetched += of_task;
    // The last one or two waves are streamed. Their blocks share only what stays in the cache from start to end.
    if (tiling.split == ProductTiling::Streamed && grid.waves > 1 && whole > kCachedBytes) {
      const double tasks = grid.blocks * (grid.waves - std::floor(grid.waves) + 1) / grid.waves;
      unique += tasks * of_task * (1 - kCachedBytes / whole) * (1 - 1 / grid.clusters[1 - side]);
    }
  }
  int run = kLongRunBytes;
  for (const Tile& tile : tiles_) {
    if (tile.is_operand && tile.side == longer) run = std::gcd(run, tile.row_bytes(tiling));
  }
  const double memory = unique / (constants_.bandwidth_factor * Machine(program_.target).bytes_per_microsecond) *
                        (1 + constants_.short_run_share * (static_cast<double>(kLongRunBytes) / run - 1)) *
                        (1 + constants_.imbalance_share * (grid.imbalance - 1));
  return soft_maximum({memory, fetched * std::max(grid.blocks / constants_.cache_bytes_per_us,
                                                  grid.waves / constants_.processor_bytes_per_us)});
}

// The copy engine pays for each box and each line, and most for a line of zeros past the tensor's end.
double ProductModel::copying(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const {
  double cycles = 0;
  double by_threads = 0;
  for (const Tile& tile : tiles_) {
    if (tile.source && tile.source->load.is_by_threads()) {
      by_threads += loading_cycles(tile, tiling, grid.together);
      continue;
    }
    const int boxes =
        tile.is_operand ? tile.row_bytes(tiling) / std::gcd(tile.row_bytes(tiling), tensorize::kWidestSwizzle) : 1;
    const double length = tiling.tile(tile.side);
    const bool runs_into_next_group = tile.side == 0 && work_.has_grouped_rows();
    const double zero_lines = runs_into_next_group ? 0 : std::max(length - extents.sides[tile.side], 0.0);
    const double lines =
        !tile.is_operand ? 0
                         : tile.lines(tiling) + (tile.is_depth_major ? constants_.zero_line_factor * zero_lines : 0);
    cycles += boxes * (constants_.box_cycles + constants_.line_cycles * lines / tiling.cluster(1 - tile.side));
    if (!tile.is_operand || !tile.is_depth_major) continue;
    // One wave waits for the block with the most of them, and later waves share them out.
    const double tiles = grid.clusters[tile.side] * tiling.cluster(tile.side);
    const double overhang = std::max(tiles * length - extents.sides[tile.side], 0.0);
    const double most = std::min(overhang, length / tiling.cluster(1 - tile.side));
    const double mean = overhang / tiles / tiling.cluster(1 - tile.side);
    cycles += boxes * constants_.overhanging_line_cycles * (mean + (most - mean) / std::max(grid.waves, 1.0));
  }
  return grid.waves * grid.slices * std::max(cycles, by_threads) / Machine(program_.target).cycles_per_microsecond;
}

// Bringing the parts together, and storing.
double ProductModel::ending(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const {
  const auto products = static_cast<double>(work_.products.size());
  const double results = products * std::min<double>(tiling.tile_m, extents.sides[0]) * tiling.tile_n;
  const bool has_parts = tiling.parts > 1;
  const double per_result = tiling.stores_by_tma()                                  ? constants_.tma_result_us
                            : tiling.store == kDirect                               ? constants_.direct_result_us
                            : has_parts && tiling.split == ProductTiling::InCluster ? constants_.cluster_result_us
                                                                                    : constants_.shared_result_us;
  const double tasks = std::ceil(grid.waves);
  const bool persists = program_.target.capability >= 90 && tiling.store != kThroughShared;
  const double exposed_tasks =
      tiling.store == kDeferred ? constants_.deferred_last_share + constants_.deferred_task_share * tasks : tasks;
  const double starting = persists
                              ? constants_.persistent_start_us
                              : constants_.block_start_us * grid.waves / grid.together - constants_.hidden_start_us;
  // The constants are those of 16-bit results.
  const double widening = std::sqrt(result_bytes(work_) / 2.0);
  double time =
      exposed_tasks * results * per_result * widening + starting + (grid.cluster > 1 ? constants_.cluster_start_us : 0);
  time += tasks * results / products / tiling.parts *
          std::max(epilogue_instructions_ - constants_.free_epilogue_instructions, 0.0) /
          (kInstructionsPerCycle * Machine(program_.target).cycles_per_microsecond) *
          (grid.together > 1 ? constants_.shared_epilogue_share : 1);
  // Across the tensor cores' columns, each thread stores its results one by one.
  if (has_sources_ && tiling.store == kDirect && tiling.swap == stored_side_) time += tasks * results * per_result;
  // A warp that turns its boxes reads a residual or an adjoint one element at a time.
  if (epilogue_registers_ > 0 && is_plain() && tiling.stores_by_tma() && tiling.swap == stored_side_)
    time += tasks * results * constants_.direct_result_us;
  // Such an epilogue spills without its registers, and repeats its reads for each run through shared memory.
  if (epilogue_registers_ > 0 && grid.together <= 1 &&
      (!persists || granted_registers(tiling) < registers(tiling) + epilogue_registers_))
    time += tasks * results / tiling.parts * kCrowdedResultUs;
  if (has_parts && tiling.split == ProductTiling::InWorkspace)
    time += constants_.workspace_launch_us + grid.blocks * results * constants_.workspace_result_us;
  if (tiling.split == ProductTiling::Streamed)
    time += constants_.streamed_start_us +
            (1 + std::ceil(grid.sharers)) *
                (constants_.handover_us + products * tiling.tile_m * tiling.tile_n * constants_.handover_result_us);
  return time;
}

}  // namespace tilewright::schedules
