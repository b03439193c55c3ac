#include <bit>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "compiler/tensorize/limits.h"
#include "schedules/common/instructions.h"
#include "schedules/common/machine.h"
#include "schedules/product/preamble.h"
#include "schedules/product/product_model.h"

namespace tilewright::schedules {

using namespace planning;

constexpr int kVectorBytes = tensorize::kTmaAlignmentBits / 8;

ProductModel::ProductModel(const Program& program, const TiledProduct& work)
    : program_(program),
      work_(work),
      sum_bytes_(std::max(bits_of(work.products[0].type) / 8, 4)),
      largest_(extents_at(program.largest_sizes())) {
  for (const TileRead& tile : work.tiles) {
    tiles_.push_back({tile, program.tensor(tile.read->id).type, is_depth_major(tile), is_per_element(tile)});
    operands_[tile.side] += is_per_element(tile) ? 1 : 0;
    if (is_converted(program, work, tile)) converted_side_ = tile.side;
    if (!tile.source) continue;
    has_sources_ = true;
    describe_source(tiles_.back());
    if (tile.source->load.is_by_threads() && program.target.capability >= 90) loading_warps_ = tensorize::kWarpsInGroup;
  }
  if (is_narrow_float(work.products[0].type)) promotion_.emplace(work);
  if (engine_of(program, work) != tensorize::Engine::Fragments) wide_.emplace(program, work);
  const std::vector<Store>& stores = work.nest.phases[0].stores;
  ir::ExprSet counted(work.sums.begin(), work.sums.end());
  for (const Store& store : stores) {
    ir::replace_outermost(store.value, [&](const ir::Expr& expr) -> ir::Expr {
      if (!counted.insert(expr).second) return expr;
      epilogue_instructions_ += instructions_of(expr);
      return nullptr;
    });
  }
  // A bias and a scale fit beside the sums. Further reads take registers of their own, and so do a bias and a residual
  // where the results are enough for the largest tiles.
  const auto reads = std::ranges::count_if(counted, [](const ir::Expr& expr) { return expr->op == ir::Op::Read; });
  const auto& axes = work.products[0].axes;
  const auto is_residual = [&](const ir::Expr& expr) {
    return is_read(expr) && uses_index(expr, axes[0].index) && uses_index(expr, axes[1].index);
  };
  constexpr double kManyResults = 1 << 21;
  const bool has_residual =
      largest_.sides[0] * largest_.sides[1] >= kManyResults && std::ranges::any_of(counted, is_residual);
  epilogue_registers_ = reads > (has_residual ? 1 : 2) ? 24 : 0;
  const ir::Tensor& result = program.tensor(stores[0].tensor);
  if (is_index(stores[0].indices.back(), axes[0].index)) stored_side_ = 0;
  std::vector<int64_t> multiples = work.size_multiples;
  // Nothing but the end of the tensor stops a box.
  const auto is_cut_short = [&](const ir::Loop& loop) {
    for (size_t axis = 0; axis < result.shape.size(); ++axis) {
      if (ir::uses_index(stores[0].indices[axis], loop.index) && !same_value(result.shape[axis], loop.extent))
        return true;
    }
    return false;
  };
  for (int side = 0; side < 2; ++side)
    stored_slices_[side] = is_cut_short(axes[side]) ? constant_of(axes[side].extent).value_or(1) : 0;
  if (work.has_grouped_rows()) stored_slices_[0] = 0;
  const int across = axes[1 - stored_side_].index;
  const auto moves = [&](const ir::Expr& position) { return ir::uses_index(position, across); };
  const auto steps = [&](const ir::Expr& position) { return slope(position, across) == 1; };
  const bool is_box =
      work.has_grouped_rows() || (std::ranges::count_if(stores[0].indices, moves) == 1 &&
                                  std::ranges::any_of(stores[0].indices, steps) && is_number(stores[0].guard, 1));
  can_store_by_tma_ = !wide_ && stores.size() == 1 && is_half(result.type) && result.shape.size() <= 5 &&
                      is_index(stores[0].indices.back(), axes[stored_side_].index) && is_box &&
                      assume_multiple(program, result.shape.back(), 8, multiples);
}

ProductModel::Extents ProductModel::extents_at(const SizePoint& point) const {
  Bounds bounds(program_, point);
  const Contraction& product = work_.products[0];
  const auto most = [&](const ir::Loop& loop) { return std::max<double>(bounds.most(loop.extent), 1); };
  const double results = std::max(bounds.most(extents_of(work_.nest.rows)), 1.0);
  return {{most(product.axes[0]), most(product.axes[1])},
          most(product.depth),
          std::max(results / most(product.axes[0]) / most(product.axes[1]), 1.0)};
}

int ProductModel::sum_registers(const ProductTiling& tiling) const {
  return static_cast<int>(work_.products.size()) * tiling.rows() / (64 * tiling.warpgroups) * tiling.columns() / 2 *
         sum_bytes_ / 4;
}

int ProductModel::most_blocks(const ProductTiling& tiling) const {
  return static_cast<int>(Machine(program_.target).processors) * resident_blocks(tiling, registers(tiling));
}

int ProductModel::resident_blocks(const ProductTiling& tiling, int registers) const {
  return tensorize::resident_blocks(tiling.warpgroups, registers, shared_bytes(tiling), loading_warps_);
}

// A loading warpgroup gives away only the registers that it can spare.
int ProductModel::most_registers(const ProductTiling& tiling) const {
  if (loading_warps_ == 1) return tensorize::most_registers(tiling.warpgroups, program_.target.capability >= 90);
  const int even = tensorize::registers_for(tensorize::kWarpsInGroup * tiling.warpgroups + loading_warps_);
  const int spare = tiling.warpgroups > 1 ? std::max(even - loading_registers(tiling), 0) : 0;
  return even + spare / tiling.warpgroups / 8 * 8;
}

int ProductModel::registers(const ProductTiling& tiling) const {
  const int multiplying = std::max(multiplying_registers(tiling), preamble_registers(work_));
  if (!has_sources_) return multiplying;
  return loading_warps_ > 1 ? std::max(multiplying, loading_registers(tiling))
                            : multiplying + loading_registers(tiling);
}

int ProductModel::multiplying_registers(const ProductTiling& tiling) const {
  const int slots = tiling.rows() / (64 * tiling.warpgroups);
  const int held = tiling.store == kDeferred ? slots * tiling.columns() / 4 + 8 : 0;
  const int results = sum_registers(tiling) + held + (tiling.split == ProductTiling::Streamed ? 16 : 0);
  if (wide_) return results + wide_->registers(tiling);
  if (promotion_) {
    const int operands = program_.target.capability < 90 ? 88 : converted_side_ >= 0 ? 48 : 24;
    return results + promotion_->registers(tiling) + operands;
  }
  if (program_.target.capability < 90) return results + 8 * slots * operands_[tiling.swap] + 64;
  if (converted_side_ < 0) return results + 32;
  const int chunk = tensorize::chunk_length(depth_of(tiling), slots * operands_[tiling.swap], tiling.overlap != 0);
  return results + slots * operands_[tiling.swap] * chunk * 4 * (1 + tiling.overlap) + 40;
}

int ProductModel::granted_registers(const ProductTiling& tiling) const {
  const int least = registers(tiling);
  if (resident_blocks(tiling, least) > 1) return least;
  return std::max(least, std::min(least + epilogue_registers_, most_registers(tiling)));
}

int ProductModel::depth_of(const ProductTiling& tiling) const {
  return tiling.tile_k / tensorize::fragment_depth(work_.products[0].type);
}

int ProductModel::stage_bytes(const ProductTiling& tiling, int side) const {
  int bytes = 0;
  for (const Tile& tile : tiles_) {
    const int row = std::max(tile.row_bytes(tiling), kVectorBytes);
    if (tile.side == side) bytes += tensorize::padded_stage(tile.lines(tiling) * row);
  }
  return bytes;
}

// A turned box has 16 by 16 results, and the addresses of the tile's columns follow it.
int ProductModel::staging_bytes(const ProductTiling& tiling) const {
  constexpr int kTurnedBytes = 16 * 16 * 2 + 256 * 8;
  return tiling.swap == stored_side_ ? kTurnedBytes : tensorize::kStagingBytesPerWarp;
}

int ProductModel::shared_bytes(const ProductTiling& tiling) const {
  const int ring = tiling.stages * (stage_bytes(tiling, 0) + stage_bytes(tiling, 1));
  const int partial = static_cast<int>(work_.products.size()) * tiling.tile(1 - stored_side_) *
                      (tiling.tile(stored_side_) + 8) * sum_bytes_;
  const int staging = tiling.stores_by_tma() ? 4 * tiling.warpgroups * staging_bytes(tiling) : 0;
  return std::max(ring, tiling.store == kThroughShared ? partial : 0) + staging + 16 * tiling.stages +
         (work_.preamble ? kPreambleBytes : 0);
}

bool ProductModel::is_plain() const {
  return !has_sources_ && !work_.groups && converted_side_ < 0 && is_half(work_.products[0].type);
}

const char* ProductModel::objection(const ProductTiling& tiling) const {
  const char* reason = objection_to_shape(tiling);
  if (!reason && work_.has_grouped_depth()) reason = objection_to_groups(tiling);
  return reason ? reason : objection_to_grid(tiling);
}

const char* ProductModel::objection_to_groups(const ProductTiling& tiling) const {
  if (tiling.split == ProductTiling::Streamed) return "stream-K needs sums of one length";
  return tiling.cluster_m * tiling.cluster_n > 1 ? "a block clears the end of a group's terms only in its own tiles"
                                                 : nullptr;
}

const char* ProductModel::objection_to_shape(const ProductTiling& tiling) const {
  const bool is_hopper = program_.target.capability >= 90;
  if (converted_side_ >= 0 && tiling.swap != converted_side_) return "only the 64-row operand can come from registers";
  if (tiling.rows() % (64 * tiling.warpgroups) != 0) return "each warpgroup takes a multiple of 64 rows";
  if (wide_ && !std::has_single_bit<unsigned>(tiling.rows() / tiling.warpgroups))
    return "for wide floats, each warpgroup takes 64, 128 or 256 rows";
  for (int side = 0; side < 2; ++side) {
    if (tiling.tile(side) > std::max<double>(std::bit_ceil<uint64_t>(largest_.sides[side]), 64))
      return "the tile is larger than the product";
  }
  if (registers(tiling) > most_registers(tiling)) return "the accumulators do not fit the registers";
  if (is_hopper && !wide_ && tiling.columns() / 2 + 32 > tensorize::registers_for(4 * tiling.warpgroups + 4)) {
    return "the assembler needs one instruction's registers to fit those of the launch";
  }
  for (const Tile& tile : tiles_) {
    if (const char* reason = objection_to_tile(tile, tiling)) return reason;
  }
  if (depth_of(tiling) > 4 && tiling.tile_k >= 2 * largest_.depth) return "the tile is deeper than the product";
  if (tiling.stages > 4 && tiling.stages * tiling.tile_k > 2 * largest_.depth)
    return "the ring is deeper than the product";
  return shared_bytes(tiling) > Machine(program_.target).shared_bytes
             ? "the ring and the results do not fit shared memory"
             : nullptr;
}

const char* ProductModel::objection_to_tile(const Tile& tile, const ProductTiling& tiling) const {
  if (const char* reason = tile.source ? objection_to_source(tile, tiling) : nullptr) return reason;
  if (tile.is_operand && !tile.is_depth_major && tiling.tile(tile.side) % 32 != 0)
    return "an operand that is contiguous across k comes 32 at a time";
  if (tile.group > 1 && tile.group % tiling.tile_k != 0 && tiling.tile_k % tile.group != 0)
    return "tile_k and the scales' group must divide one another";
  const int packed = tile.packed_axis == tile.axis ? tile.across(tiling) : tile.deep(tiling);
  const int period = tile.packing.period();
  if (packed % period != 0 && !(tile.packing.is_shared() && period % packed == 0 && !tile.is_operand))
    return "a tile takes whole words of codes, and whole blocks of a scale or an even share of one";
  const int row = tile.row_bytes(tiling);
  // The tiles after an operand's must start where a swizzle does.
  const int lines = tile.lines(tiling);
  const bool keeps_swizzles = row % 32 == 0 && lines % 8 == 0 && lines * row % (8 * tensorize::kWidestSwizzle) == 0;
  if (tile.is_operand ? !keeps_swizzles : row % kVectorBytes != 0 && kVectorBytes % row != 0)
    return "the tile's codes or scales do not fill the copy engine's lines";
  return nullptr;
}

const char* ProductModel::objection_to_grid(const ProductTiling& tiling) const {
  const bool is_hopper = program_.target.capability >= 90;
  const bool sums_in_cluster = tiling.parts > 1 && tiling.split == ProductTiling::InCluster;
  if (sums_in_cluster && tiling.store != kThroughShared) return "a cluster sums its parts through shared memory";
  if (sums_in_cluster && tiling.parts > 8) return "a cluster has at most 8 blocks";
  if (is_hopper && tiling.parts == 1 && tiling.split == ProductTiling::InWorkspace)
    return "one part needs no workspace";
  if (work_.preamble && tiling.split == ProductTiling::InWorkspace)
    return "what the epilogue needs is in the product's own shared memory";
  if (tiling.split == ProductTiling::Streamed) {
    if (work_.live) return "stream-K needs sums of one length";
    if (tiling.parts > 1 || tiling.store == kThroughShared)
      return "stream-K takes the place of parts, and its blocks persist";
    // The slices of two waves of tasks are counted in 32 bits.
    if (largest_.depth > 0x1p24) return "k is too long for stream-K";
  }
  // Warps that store their own boxes can turn them on the way.
  const bool may_turn = (work_.has_grouped_rows() || is_plain()) && stored_side_ == 1 && converted_side_ < 0;
  if (tiling.stores_by_tma() && (!can_store_by_tma_ || tiling.parts > 1 || (tiling.swap == stored_side_ && !may_turn) ||
                                 tiling.columns() % 16 != 0)) {
    return "TMA stores one 16-bit result, in multiples of 16 of the tensor cores' columns";
  }
  for (int side = 0; side < 2 && tiling.stores_by_tma(); ++side) {
    if (stored_slices_[side] % (tiling.tile(side) * tiling.cluster(side)) != 0)
      return "TMA stores a slice only in whole tiles";
  }
  for (const Tile& tile : tiles_) {
    if (!tile.is_operand || (tile.side != converted_side_ && !wide_)) continue;
    if (tile.lines(tiling) % (8 * tiling.cluster(1 - tile.side)) != 0) return "the tile has too few lines to multicast";
    const bool keeps_rows = tile.is_depth_major || (bits_of(tile.type) == 8 && tile.packing.period() == 1);
    if (tiling.stores_by_tma() && !keeps_rows) return "these codes deal the rows out in an order that TMA cannot store";
  }
  if (tiling.warm > 1 && tiling.tile_m > 128) return "only a skinny product gains from so warm a cache";
  if (tiling.lead > 0 && tiling.warm == 0) return "a kernel that does not warm the cache admits the next one at once";
  if (tiling.cluster_m * tiling.cluster_n == 1) return nullptr;
  if (tiling.cluster_m > 1 && tiling.cluster_n > 1) return "a cluster runs along m or along n";
  const int side = tiling.cluster_m > 1 ? 0 : 1;
  if (tiling.cluster(side) * (sums_in_cluster ? tiling.parts : 1) > 8) return "a cluster has at most 8 blocks";
  if ((tiling.cluster(side) - 1) * tiling.tile(side) >= largest_.sides[side])
    return "the cluster is larger than the product";
  const int shared = tiling.tile(1 - side);
  if (shared < 64) return "the common operand is too small to multicast";
  const bool takes_turns = is_plain() && tiling.stages >= tiling.cluster(side);
  const bool divides = shared % (8 * tiling.cluster(side)) == 0;
  return divides || takes_turns ? nullptr : "the common operand does not divide among the cluster";
}

}  // namespace tilewright::schedules
