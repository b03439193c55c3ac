#include <bit>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/tensorize/limits.h"
#include "schedules/common/instructions.h"
#include "schedules/common/machine.h"
#include "schedules/sweep/live_keys.h"
#include "schedules/sweep/sweep_model.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;
using ir::Op;

namespace {

// Addresses, counters and what the arithmetic holds for a moment.
constexpr int kSpareRegisters = 14;
constexpr int kRegistersForRows = 8;
constexpr int kSpareRegistersBeforeHopper = 48;
constexpr int kWelcomeRegisters = 24;
constexpr int kBarrierBytes = 512;
// Parts fill the device where the tasks alone make fewer waves than this.
constexpr double kFewWaves = 8;

}  // namespace

bool is_same_tile(const SweepOperand& a, const SweepOperand& b) {
  return a.read && b.read && a.is_keyed == b.is_keyed && a.width == b.width && a.is_streamed == b.is_streamed &&
         ir::equal(ir::substitute(a.read, {{a.across.index, ir::index(b.across.index)}}), b.read);
}

SweepModel::SweepModel(const Program& program, const TiledSweep& work) : program_(program), work_(work) {
  Bounds bounds(program);
  const Sweep& sweep = work.sweep;
  most_rows_ = static_cast<double>(bounds.most(work.row.extent));
  has_ranged_rows_ = !constant_of(work.row.extent);
  most_keys_ = static_cast<double>(bounds.most(sweep.axis.extent));
  most_batches_ = bounds.most(extents_of(work.batches));
  fewest_tasks_ =
      static_cast<double>(bounds.of(product(extents_of(work.batches)) * ceil_div(work.row.extent, 128)).min);
  for (const Expr& score : scores_of(sweep)) {
    const SweepOperand& keys = work.operand(score->term()->operands[1]);
    ++scores_;
    streamed_scores_ += keys.is_streamed ? 1 : 0;
    keys.is_streamed ? streamed_depth_ += keys.width : held_depth_ += keys.width;
  }
  for (auto own = work.operands.begin(); own != work.operands.end(); ++own) {
    const auto is_same = [&](const SweepOperand& other) { return is_same_tile(other, *own); };
    if (own->is_keyed && !own->is_streamed && std::none_of(work.operands.begin(), own, is_same))
      keyed_width_ += own->width;
  }
  ir::ExprSet counted;
  for (const Total& total : sweep.totals) {
    ++(total.operand ? wide_totals_ : row_totals_);
    columns_ += total.operand ? work.operand(total.operand).width : 0;
    has_peak_ = has_peak_ || total.shift;
    instructions_ += (total.operand ? 0.5 : ir::is_arg_reduction(total.op) ? 4 : 1) + (total.shift ? 2 : 0);
    transcendentals_ += total.shift ? 1 : 0;
    ir::replace_outermost(total.term, [&](const Expr& expr) -> Expr {
      if (ir::is_reduction(expr->op) || !ir::uses_index(expr, sweep.axis.index) || !counted.insert(expr).second)
        return expr;
      const bool is_special = instructions_of(expr) > 1;
      instructions_ += expr->op == Op::Exp ? 2 : std::max(instructions_of(expr), 1.0);
      transcendentals_ += !is_special ? 0 : expr->op == Op::Tanh || expr->op == Op::Sigmoid ? 2 : 1;
      key_vectors_ +=
          !has_reduction(expr) && !ir::uses_index(expr, work.row.index) && (expr->op == Op::Read || is_special) ? 1 : 0;
      return nullptr;
    });
  }
  const LiveKeys live(sweep);
  for (const Expr& end : live.ends) slant_ += direction_of(end, work.row.index).value_or(0);
  for (const Expr& begin : live.begins) slant_ -= direction_of(begin, work.row.index).value_or(0);
  has_lengths_ = ir::any_node(live.ends, is_read);
  keys_vary_ = ir::uses_index(all_of(sweep.masks), work.row.index);
  for (const Phase& phase : sweep.nest.phases) {
    std::vector<int64_t> multiples = work.size_multiples;
    for (const Store& store : phase.stores)
      can_store_by_tma_ |= can_store_by_tma(program, work, phase, store, multiples);
  }
}

int SweepModel::registers(const SweepTiling& tiling) const {
  const auto needs_warp = [](const SweepOperand& operand) { return operand.page > 0 || operand.is_used; };
  const bool has_frugal_loader = key_vectors_ == 0 && std::ranges::none_of(work_.operands, needs_warp);
  const int most = tensorize::most_registers(tiling.warpgroups, is_hopper(), has_frugal_loader);
  return std::max(least_registers(tiling), std::min(least_registers(tiling) + kWelcomeRegisters, most));
}

int SweepModel::least_registers(const SweepTiling& tiling) const {
  const int fragments = tiling.tile_m / (tensorize::kWarpgroupRows * tiling.warpgroups);
  // Unless it lags, a wide total's 16-bit term mostly takes the place of the scores.
  const int terms = wide_totals_ * tiling.tile_n / (tiling.lag ? 4 : 8);
  const int rows = tiling.rows_in == SweepTiling::Registers ? held_depth_ / 4 : 0;
  const int tiles = columns_ / 2 + scores_ * tiling.tile_n / 2 + terms + rows + 2 * (row_totals_ + (has_peak_ ? 2 : 0));
  return fragments * (tiles + kRegistersForRows) + (is_hopper() ? kSpareRegisters : kSpareRegistersBeforeHopper);
}

int SweepModel::shared_bytes(const SweepTiling& tiling, int row_stages) const {
  const int rows = tiling.rows_in == SweepTiling::Shared ? row_stages * tiling.tile_m * held_depth_ * 2 : 0;
  const int held = tiling.tile_n * keyed_width_ * 2 + key_vectors_ * tensorize::padded_stage(tiling.tile_n * 4);
  const int streamed = streamed_scores_ * (tiling.tile_m + tiling.tile_n) * kStreamedDepth * 2;
  const int staging =
      is_by_tma(tiling.store) ? tensorize::kWarpsInGroup * tiling.warpgroups * tensorize::kStoredBoxBytes : 0;
  return rows + (streamed_scores_ > 0 ? 2 : tiling.stages) * held + tiling.stages * streamed + staging + kBarrierBytes;
}

int SweepModel::resident_blocks(const SweepTiling& tiling) const {
  return tensorize::resident_blocks(tiling.warpgroups, registers(tiling), shared_bytes(tiling, 1));
}

// What shared memory has to spare goes first to a second buffer for stores, then to the next task's rows.
int SweepModel::staging_bytes(const SweepTiling& tiling) const {
  const int more = tensorize::kWarpsInGroup * tiling.warpgroups * tensorize::kStoredBoxBytes;
  const bool fits =
      (shared_bytes(tiling, 1) + more) * resident_blocks(tiling) <= Machine(program_.target).shared_bytes - 2048;
  return !is_by_tma(tiling.store) ? 0 : (fits ? 2 : 1) * tensorize::kStoredBoxBytes;
}

int SweepModel::row_stages(const SweepTiling& tiling) const {
  const int more =
      tensorize::kWarpsInGroup * tiling.warpgroups * std::max(staging_bytes(tiling) - tensorize::kStoredBoxBytes, 0);
  const bool fits =
      (shared_bytes(tiling, 2) + more) * resident_blocks(tiling) <= Machine(program_.target).shared_bytes - 2048;
  return tiling.persist && fits ? 2 : 1;
}

const char* SweepModel::objection_to_shape(const SweepTiling& tiling) const {
  if (tiling.tile_m % (tensorize::kWarpgroupRows * tiling.warpgroups) != 0)
    return "each warpgroup takes a multiple of 64 rows";
  const auto exceeds = [](int tile, double most) { return tile > std::max<double>(std::bit_ceil<uint64_t>(most), 64); };
  if (exceeds(tiling.tile_m, most_rows_) || exceeds(tiling.tile_n, most_keys_))
    return "the tile is larger than the scores";
  if (!is_hopper() && tiling.tile_n % 32 != 0) return "before Hopper, keys come 32 at a time";
  for (const SweepOperand& operand : work_.operands) {
    if (!operand.read && tiling.rows_in == SweepTiling::Shared) return "only registers can hold these rows";
    if (operand.is_keyed && operand.is_turned && tiling.tile_n % 32 != 0)
      return "keys that lie side by side come 32 at a time";
  }
  if (held_depth_ == 0 && tiling.rows_in == SweepTiling::Registers) return "the rows are too deep for registers";
  if (tiling.lag && (wide_totals_ == 0 || streamed_scores_ > 0))
    return "only a wide total can lag, behind scores that are held whole";
  if (least_registers(tiling) > tensorize::most_registers(tiling.warpgroups, is_hopper(), true))
    return "the scores and totals do not fit the registers";
  if (is_hopper() && std::max(tiling.tile_n, columns_ / std::max(wide_totals_, 1)) / 2 + 32 >
                         tensorize::registers_for(4 * tiling.warpgroups + 4))
    return "the assembler needs one instruction's registers to fit those of the launch";
  return nullptr;
}

const char* SweepModel::objection(const SweepTiling& tiling) const {
  if (const char* reason = objection_to_shape(tiling)) return reason;
  const Machine machine(program_.target);
  if (shared_bytes(tiling, 1) > machine.shared_bytes) return "the rings do not fit shared memory";
  if (tiling.stages > 2 && streamed_scores_ == 0 && (tiling.stages - 1) * tiling.tile_n > 2 * most_keys_)
    return "the ring is longer than the keys";
  if (is_by_tma(tiling.store) && (!can_store_by_tma_ || tiling.parts > 1))
    return "TMA stores whole rows of 16-bit results";
  if (tiling.parts > 1 && tiling.parts * tiling.tile_n > most_keys_) return "there are more parts than slices";
  if (tiling.parts > 1 && fewest_tasks_ * (tiling.parts - 1) > 2 * kFewWaves * machine.processors)
    return "the device is full without so many parts";
  if (tiling.taper && (tiling.parts == 1 || !has_lengths_)) return "only parts of lengths from data gain from a taper";
  if (tiling.ping_pong && (tiling.warpgroups == 1 || streamed_scores_ > 0))
    return "only several warpgroups can alternate, over scores that are held whole";
  if (!tiling.lazy && !(has_peak_ && wide_totals_ > 0)) return "no wide total is rescaled";
  const double banded = most_batches_ > 1 ? most_batches_ : most_rows_ / tiling.tile_m;
  if (tiling.band > 1 && (tiling.band >= 2 * banded || (!keys_vary_ && streamed_scores_ == 0)))
    return "so wide a band changes nothing";
  if (tiling.band > 1 && tiling.parts > 1 && streamed_scores_ == 0)
    return "parts serve tasks that are too few for a band";
  if (tiling.warm > 0 && (most_rows_ > tiling.tile_m || streamed_scores_ > 0))
    return "only keys that one task reads once gain from a warm cache";
  if (tiling.cluster == 1) return nullptr;
  const auto is_gathered = [](const SweepOperand& operand) { return operand.page > 0 || operand.is_used; };
  if (keys_vary_ || std::ranges::any_of(work_.operands, is_gathered))
    return "a cluster shares only whole tiles of the same keys";
  return tiling.cluster * tiling.tile_m > most_rows_ ? "the cluster has more rows than the sweep" : nullptr;
}

}  // namespace tilewright::schedules
