#include "schedules/tiling/tiling_cost.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/common/instructions.h"
#include "schedules/common/machine.h"
#include "schedules/tiling/short_windows.h"
#include "schedules/tiling/sibling_sums.h"
#include "schedules/tiling/turning.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

// A loop whose extent comes from data is taken to be this long.
constexpr double kUnknownExtent = 32;

// Of a GPU's cycles, those in which it starts instructions.
constexpr double kBusyShare = 0.88;

// Atomic operations in a microsecond: on neighbouring elements, on scattered ones, and on a single one.
constexpr double kNeighbouringAtomics = 4e5;
constexpr double kScatteredAtomics = 1e5;
constexpr double kContendedAtomics = 500;
constexpr double kHostAtomicSlowdown = 500;
// Where Hopper adds neighbouring floats in vectors, for each doubling of those.
constexpr double kSpeedupOfVectorAtomics = 0.75;
// Of a store's bytes, where each of its instructions fills only part of every sector.
constexpr double kWasteOfSplitStores = 0.6;
// A turned load takes as long as if each run of a warp, and of a block, were this many bytes longer.
constexpr double kTurnedRunOverhead = 8;
// Device memory is half as fast where each row gives it this many bytes at a time.
constexpr double kShortSegment = 20;
// Stores to rows this many bytes apart are slower for each doubling of the rows of one thread, and of a block's groups.
constexpr double kDistantRows = 256 * 1024;
constexpr double kSlowdownByUnroll = 0.07;
constexpr double kSlowdownByGroups = 0.02;

// The least that a load fetches.
constexpr double kGatheredBytes = 32;
// Of one multiprocessor.
constexpr double kGatheringThreads = 2048;
constexpr double kGatherCacheBytes = 192 * 1024;
// The most cycles that the L1 cache takes for a warp's gather.
constexpr double kCyclesOfGather = 20;

// A row of this many bytes has left the cache before a later pass comes back to it. The few blocks that walk it then
// reach only this share of their rate.
constexpr double kUncachedRow = 4 << 20;
constexpr double kShareOfLoneBlock = 0.5;
// A shorter row that is read again is half in the cache by then.
constexpr double kMostlyUncachedRow = 512 << 10;

// Blocks in clusters start at no more than this share of the usual rate, and this share of that time is never hidden.
constexpr double kRateInClusters = 0.45;
constexpr double kExposedClusterStart = 0.11;
// In round trips to memory, for each reduction.
constexpr double kClusterMeeting = 0.6;
// Clusters are slower than other blocks, and more so where many of them are thin, or each fills a multiprocessor.
constexpr double kSlowdownOfClusters = 1.02;
constexpr double kSlowdownOfThinClusters = 1.27;
constexpr double kSlowdownOfLoneClusters = 1.17;
constexpr int kFewestThreadsInCluster = 128;

// For each value of a row that is held. In short runs that allow no vectors, each also keeps an address.
constexpr double kRegistersForValue = 1.2;
constexpr double kRegistersInOddRuns = 2.6;

// Of the instructions of an unrolled window, those that no other result shares; and the most registers that it takes.
constexpr double kWindowArithmeticShare = 0.4;
constexpr double kMostHeldOfWindows = 108;

constexpr double kCachedInstructions = 8192;
constexpr double kHostCachedInstructions = 2048;
constexpr double kHostAccessInstructions = 8;  // With those for the end of a row.
// The kernels of a longer operator share that cache.
constexpr double kStatementsWithWholeCache = 8;

double length_of(const Program& program, Bounds& bounds, const ir::Loop& loop) {
  const auto typical = program.typical_extents.find(loop.index);
  const Expr& extent = typical == program.typical_extents.end() ? loop.extent : typical->second;
  const int64_t most = bounds.most(extent);
  return most == plan::kMaxExtent && !ir::is_size_expr(extent) ? kUnknownExtent : std::max<int64_t>(most, 1);
}

// Where data ends a reduction along an axis, it is taken to walk half of that.
double length_of(const Program& program, Bounds& bounds, const Expr& reduction) {
  const double length = length_of(program, bounds, ir::Loop{reduction->id, reduction->extent()});
  if (length != kUnknownExtent || !has_read(reduction->extent()) || program.typical_extents.contains(reduction->id))
    return length;
  double axis_length = INFINITY;
  ir::for_each_node(reduction->term(), [&](const Expr& expr) {
    for (size_t axis = 0; is_read(expr) && axis < expr->operands.size(); ++axis) {
      if (is_index(expr->operands[axis], reduction->id))
        axis_length = std::min<double>(axis_length, bounds.most(program.tensor(expr->id).shape[axis]));
    }
  });
  return axis_length < plan::kMaxExtent ? std::max(axis_length / 2, length) : length;
}

// Whether successive values of `index` mostly stay close along the last axis, as in `j + 1`, `j / 2` or `j % d`.
bool stays_close(const Expr& access, int index) {
  const Expr& position = access->operands.back();
  if (const auto step = slope(position, index)) return *step != 0 && std::abs(*step) <= 2;
  return !ir::any_node(
      position, [&](const Expr& e) { return (e->op == Op::Read || e->op == Op::Mul) && ir::uses_index(e, index); });
}

// The first row of a block of rows that lies apart from the matrix's first, as the second half of joined weights does.
int64_t part_of(Bounds& bounds, const Expr& access) {
  if (access->operands.size() < 2 || has_read(access->operands[0])) return 0;
  const Interval rows = bounds.of(access->operands[0]);
  return rows.min > 0 && rows.max > rows.min && rows.min > rows.max - rows.min ? rows.min : 0;
}

bool is_odd(double length) { return std::fmod(length, 2) == 1; }

double slowdown_of_clusters(const Tiling& tiling, double blocks_per_processor, double resident) {
  if (blocks_per_processor <= 1) return kSlowdownOfClusters;
  if (tiling.threads < kFewestThreadsInCluster) return kSlowdownOfThinClusters;
  return resident == 1 ? kSlowdownOfLoneClusters : kSlowdownOfClusters;
}

}  // namespace

TilingCost::TilingCost(const Program& program, const Nest& nest, const SizePoint& point)
    : target_(program.target), window_terms_(window_terms(program, nest)) {
  const double sharers = static_cast<double>(program.source().statements.size()) / kStatementsWithWholeCache;
  cached_instructions_ = target_.is_host() ? kHostCachedInstructions / std::max(sharers, 1.0) : kCachedInstructions;
  Bounds bounds(program, point);
  bounds.bind(nest.rows);
  for (const ir::Loop& row : nest.rows) rows_.push_back(length_of(program, bounds, row));
  const double rows = bounds.most(extents_of(nest.rows));
  const int last = rows_.empty() ? -1 : nest.rows.back().index;
  const int second = rows_.size() < 2 ? last : nest.rows[rows_.size() - 2].index;
  std::map<std::pair<int, int64_t>, double> touched;  // By tensor and part.
  const ir::ExprSet reread = cached_reads(program, nest, 1);
  ir::ExprSet of_row;
  std::map<size_t, ir::ExprSet> counted;  // By pass.

  const auto add_access = [&](Pass& pass, const Expr& access, int loop, double count, bool is_load) {
    const auto stride = [&](int index) {
      if (!ir::uses_index(access, index)) return Stride::None;
      // Tensors of any layout are mostly contiguous all the same.
      return stays_close(access, index) || program.is_shared(access->id) ? Stride::Unit : Stride::Far;
    };
    const double bytes = bits_of(program.tensor(access->id).type) / 8.0;
    const std::vector<Expr>& shape = program.tensor(access->id).shape;
    pass.accesses.push_back({bytes, count, stride(loop), stride(last), ir::uses_index(access, second), is_load, 0,
                             shape.empty() ? 1.0 : bounds.most(shape.back())});
    const double elements = std::min(bounds.most(shape), rows * pass.length * count);
    double& total =
        touched[{is_load ? program.owner(access->id) : -1 - program.owner(access->id), part_of(bounds, access)}];
    if (program.is_shared(access->id)) return;
    pass.accesses.back().is_fresh = is_load && uses_index(access, loop) && elements >= rows * pass.length &&
                                    !reread.contains(without_index(access, loop));
    if (is_load && !shape.empty() && has_read(access->operands.back()) && uses_index(access->operands.back(), last) &&
        second != last && std::ranges::any_of(access->operands, [&](const Expr& at) { return is_index(at, second); })) {
      pass.accesses.back().gathers = rows * pass.length * count;
      const auto is_scattered = [&](const Expr& at) { return has_read(at) && uses_index(at, last); };
      const auto whole_axes = std::ranges::find_if(access->operands, is_scattered) - access->operands.begin();
      pass.accesses.back().slab = bytes * bounds.most(std::vector(shape.begin() + whole_axes, shape.end()));
    }
    pass.accesses.back().is_turned =
        is_load && second != last && uses_index(access, last) && is_contiguous(program, access, second);
    bytes_read_again_ += std::min(total, elements * bytes);
    pass.accesses.back().traffic = std::max(elements * bytes - total, 0.0);
    total = std::max(total, elements * bytes);
    if (is_load && count > 1 && writes(program, nest, access->id)) {
      pass.reads_own_stores = true;
      bytes_read_again_ += 2 * rows * pass.length * count * bytes;
    }
  };
  const std::function<void(Pass&, const Expr&, int, double)> add = [&](Pass& pass, const Expr& root, int loop,
                                                                       double count) {
    pass.inner = std::max(pass.inner, count);
    replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (is_row_reduction(program, nest, expr) || !counted[passes_.size()].insert(expr).second) return expr;
      const int differs = uses_index(expr, loop) + 2 * uses_index(expr, last) + 4 * uses_index(expr, second);
      pass.operations[differs] += count * instructions_of(expr);
      if (loop >= 0 && uses_index(expr, last) && loops_used(expr, nest.rows).size() == expr->free_indices.size()) {
        pass.invariant[differs] += count * instructions_of(expr);
        row_operations_ += of_row.insert(expr).second ? instructions_of(expr) : 0;
      }
      pass.code += code_length_of(expr, target_.is_host());
      if (expr->op == Op::Read) add_access(pass, expr, loop, count, true);
      if (!ir::is_reduction(expr->op)) return nullptr;
      bounds.bind({expr->id, expr->extent()});
      add(pass, expr->term(), loop, count * length_of(program, bounds, expr));
      return expr;
    });
  };

  for (const Siblings& siblings : sibling_sums(program, nest)) {
    const Expr& reduction = siblings[0];
    bounds.bind({reduction->id, reduction->extent()});
    Pass& pass = passes_.emplace_back(Pass{.length = length_of(program, bounds, reduction), .code = 1});
    pass.operations.back() = pass.reductions = static_cast<double>(siblings.size());
    for (const Expr& term : terms_of(siblings)) add(pass, term, reduction->id, 1);
  }
  std::vector<Pass> extrema;
  for (const Phase& phase : nest.phases) {
    Pass& pass = passes_.emplace_back();
    const int loop = phase.spread.empty() ? -1 : phase.spread.back().index;
    double count = 1;
    for (const ir::Loop& inner : joined(phase.spread, phase.serial)) {
      (inner.index == loop ? pass.length : count) *= length_of(program, bounds, inner);
      bounds.bind(inner);
    }
    // Where a block has the row, its lanes run along the maximum of each part of that.
    for (const Expr& root :
         has_shared_tensors(program, nest) && loop >= 0 ? expressions_of(phase) : std::vector<Expr>()) {
      for (const Expr& part : outermost(root, [](const Expr& expr) { return expr->op == Op::MaxOver; })) {
        if (!ir::uses_index(part, loop) || !counted[passes_.size()].insert(part).second) continue;
        bounds.bind({part->id, part->extent()});
        Pass& along = extrema.emplace_back(Pass{pass.length * length_of(program, bounds, {part->id, part->extent()})});
        add(along, part->term(), part->id, count);
      }
    }
    for (const Store& store : phase.stores) {
      for (const Expr& expr : joined(store.indices, {store.value, store.guard})) add(pass, expr, loop, count);
      add_access(pass, program.read(store.tensor, store.indices), loop, count, false);
      if (store.mode == Store::Mode::Set || program.is_shared(store.tensor)) continue;
      const double updates = rows * pass.length * count;
      const bool is_scattered = pass.accesses.back().across != Stride::Unit || rows_.back() < 8;
      const double targets = std::max(bounds.most(program.tensor(store.tensor).shape), 1.0);
      has_vector_atomics_ = !is_scattered && target_.capability >= 90 && store.value->type == ElementType::F32 &&
                            targets * kContendedAtomics >= kNeighbouringAtomics;
      atomic_microseconds_ +=
          updates / std::min(is_scattered ? kScatteredAtomics : kNeighbouringAtomics, targets * kContendedAtomics);
    }
  }
  passes_ = joined(std::move(passes_), extrema);
  for (const auto& [tensor, bytes] : touched) bytes_ += bytes;
  is_pointwise_ = nest.phases.size() == 1 && passes_.size() == 1 && passes_[0].inner == 1;
  is_plain_copy_ = is_pointwise_ && std::ranges::all_of(nest.phases[0].stores, [&](const Store& store) {
                     const Storage& storage = program.storage(store.tensor);
                     return storage.place == Place::Workspace && storage.row_multiple == 1;
                   });
  for (Pass& pass : passes_) {
    for (Access& access : pass.accesses) access.is_turned &= is_pointwise_ && !is_plain_copy_ && !target_.is_host();
  }
  for (int cache : {1, 2}) cached_reads_[cache] = cached_reads(program, nest, cache).size();
}

double TilingCost::wasted_bytes(const Tiling& tiling) const {
  double wasted = 0;
  for (const Pass& pass : passes_) {
    for (const Access& access : pass.accesses) {
      const bool is_transposed = !tiling.along && access.across == Stride::Far && access.uses_second_row;
      if (!tiling.along && !tiling.share && !access.is_load && rows_.size() > 1 && access.uses_second_row &&
          access.row_length * access.bytes >= kDistantRows) {
        wasted += access.traffic *
                  (kSlowdownByUnroll * std::log2(tiling.unroll) + kSlowdownByGroups * std::log2(tiling.groups()));
      }
      if (access.gathers > 0 && !tiling.along) {
        // Each block fetches the sectors that it wants of a slab for itself, and keeps them while few slabs crowd it.
        const double in_block = std::min<double>(tiling.lanes * tiling.vector, rows_.back());
        const double fetched = access.slab * -std::expm1(-in_block * kGatheredBytes / access.slab) / in_block;
        const double crowding =
            std::min(access.slab * kGatheringThreads / tiling.lanes * tiling.unroll / kGatherCacheBytes, 8.0);
        wasted += std::max(access.gathers * fetched - access.traffic, 0.0) + access.traffic * crowding / 32;
        continue;
      }
      if (is_pointwise_ && !tiling.along && !access.is_load && access.across == Stride::Unit &&
          tiling.vector * access.bytes > kWidestAccess) {
        wasted += access.traffic * kWasteOfSplitStores;
      }
      if (access.is_turned && !tiling.along) {
        const double run =
            std::min<double>(std::max(kWarpThreads / tiling.lanes, 1) * tiling.unroll, access.row_length);
        const double run_of_block = std::min<double>(tiling.groups() * tiling.unroll, access.row_length);
        wasted += access.traffic * std::min(kTurnedRunOverhead / access.bytes * (1 / run + 1 / run_of_block), 1.0);
      }
      if (!is_transposed && (tiling.along ? access.along : access.across) != Stride::Unit) continue;
      const double together =
          is_transposed ? tiling.unroll * (tiling.share ? 1 : tiling.groups()) : tiling.lanes * tiling.vector;
      // A thread's next load finds the rest of the line in the cache, where it runs along the row.
      if (together >= access.row_length || (!tiling.along && access.along == Stride::Unit)) continue;
      const double waste = std::min(std::pow(kShortSegment / (together * access.bytes), 2), 4.0);
      wasted += access.traffic * waste * (access.is_load ? 0.6 : 1.4);
    }
  }
  return wasted;
}

double TilingCost::blocks(const Tiling& tiling) const {
  const double width = rows_.empty() ? 1 : rows_.back();
  double outer = 1;
  for (size_t i = 0; i + (tiling.along ? 1 : 2) < rows_.size(); ++i) outer *= rows_[i];
  if (tiling.along) return outer * std::ceil(width / tiling.groups()) * tiling.parts;
  const double columns = std::ceil(width / (tiling.lanes * tiling.vector));
  const double tall = tiling.unroll * (tiling.share ? 1 : tiling.groups());
  return rows_.size() < 2 ? std::ceil(columns / tall) : outer * columns * std::ceil(rows_[rows_.size() - 2] / tall);
}

TilingCost::Effort TilingCost::effort(const Tiling& tiling) const {
  const bool is_host = target_.is_host();
  const double sharers = tiling.along ? tiling.lanes * tiling.parts : tiling.share ? tiling.groups() : 1;
  const double warp_lanes = is_host ? 1 : std::min(tiling.lanes, 32);
  Effort total{is_host ? 4.0 : 24.0, 0, 0};
  bool has_loaded = false;
  const bool has_whole_windows = unrolls_windows(tiling, window_terms_);
  // Beside vectors along the row, what the row needs once weighs little, and is counted at each step.
  const auto lacks_vectors = [](const Access& access) {
    return access.along == Stride::Unit && is_odd(access.row_length);
  };
  const bool hoists =
      !is_host && !tiling.in_turn && (!tiling.along || std::ranges::any_of(passes_[0].accesses, lacks_vectors));
  const bool is_norm = passes_.size() > 2 && passes_[1].reductions > 0 && passes_.back().length > 1;
  if (hoists) total.instructions += row_operations_ * (tiling.along ? 1 : tiling.vector * tiling.unroll);
  double code = 0;
  for (const Pass& pass : passes_) {
    const double vector = tiling.along && pass.length == 1 ? 1 : tiling.vector;
    const double steps = std::ceil(pass.length / (sharers * (tiling.along ? vector : 1)));
    const double batches = tiling.cache ? 1 : std::ceil(steps * pass.inner / tiling.depth);
    const double overhang =
        tiling.cache || has_whole_windows ? 1 : std::min(batches * tiling.depth / (steps * pass.inner), 1.3);
    for (size_t differs = 0; differs < pass.operations.size(); ++differs) {
      const double lanes = (differs & (tiling.along ? 1 : 2)) == 0 ? 1 : is_host ? std::ceil(vector / 8) : vector;
      total.instructions += overhang * steps * lanes * ((differs & 4) == 0 ? 1 : tiling.unroll) *
                            (pass.operations[differs] - (hoists ? pass.invariant[differs] : 0));
    }
    total.instructions += 4 * batches;
    const double guards = is_host ? kHostAccessInstructions * static_cast<double>(pass.accesses.size()) : 0;
    code += (pass.code + guards) * (is_host ? std::ceil(vector / 8) : vector) * tiling.unroll *
            (tiling.cache ? steps : std::min<double>(tiling.depth, steps * pass.inner));
    bool loads = false;
    for (const Access& access : pass.accesses) {
      const Stride stride = tiling.along ? access.along : access.across;
      if (tiling.cache && has_loaded && access.is_load && (tiling.cache == 2 || access.uses_second_row)) continue;
      const double count = steps * access.count * (access.uses_second_row ? tiling.unroll : 1);
      const double row_bytes = warp_lanes * vector * access.bytes;
      const bool turns = is_plain_copy_ && access.is_load && access.uses_second_row && is_turning_tiling(tiling);
      if (access.is_turned && !tiling.along && tiling.unroll > 1) {
        const double loads_of_run = std::ceil(tiling.unroll * access.bytes / kWidestAccess);
        total.instructions += vector * (3 * loads_of_run + tiling.unroll);
        total.transactions += vector * loads_of_run * warp_lanes *
                              std::ceil(kWarpThreads / warp_lanes * tiling.unroll * access.bytes / kCacheLine);
        loads = true;
        continue;
      }
      const double lines = access.gathers > 0 && is_pointwise_ && !tiling.along
                               ? vector * std::min(kCyclesOfGather, std::ceil(access.slab / kCacheLine))
                           : stride == Stride::Far  ? (turns ? warp_lanes : 32) * vector /
                                                          (tiling.along ? 1 : std::max(tiling.unroll / 2, 1))
                           : stride == Stride::None ? 1
                                                    : 32 / warp_lanes * std::max(row_bytes / 128, 0.6);
      total.instructions += count * (stride == Stride::Far ? 2 * vector : 3);
      total.transactions += count * lines;
      loads = loads || (access.is_load && stride != Stride::None) || (access.is_load && pass.inner > 1);
    }
    if (loads) total.waits += batches * (has_loaded ? 0.5 : 1) + (pass.reads_own_stores ? 0.4 * pass.inner : 0);
    // A load cannot pass the stores of the step before it.
    if (tiling.cache == 1 && !tiling.in_turn && pass.reductions == 0 &&
        std::ranges::any_of(pass.accesses, &Access::is_fresh))
      total.waits += steps - 1;
    if (tiling.parts > 1 && pass.reductions > 0) total.waits += kClusterMeeting;
    if (pass.reads_own_stores) total.transactions *= 2;
    has_loaded = has_loaded || loads;
    // Where the groups meet, each thread reads every warp's share of each of its results. A norm does that often.
    if (tiling.share && is_norm) {
      const double values = pass.reductions * tiling.vector * tiling.unroll;
      const double exchanges = std::ceil(tiling.threads / std::max<double>(tiling.lanes, kWarpThreads)) +
                               std::log2(kWarpThreads / warp_lanes);
      total.instructions += 2 * values * exchanges;
      total.transactions += values * exchanges;
    }
  }
  if (has_whole_windows) {
    // The rows of a thread share all but the edges of their windows, and so the loads and conversions.
    const double side = std::sqrt(window_terms_);
    const double loaded = (tiling.unroll + side - 1) / (tiling.unroll * side);
    total.instructions *= kWindowArithmeticShare + (1 - kWindowArithmeticShare) * loaded;
    total.transactions *= loaded;
  }
  // Code that outgrows the instruction cache is slow to run, and to compile.
  total.instructions *= std::max(code / cached_instructions_, 1.0);
  return total;
}

double TilingCost::microseconds(const Tiling& tiling) const {
  const Effort each = effort(tiling);
  const double count = blocks(tiling);
  const Machine machine(target_);
  if (target_.is_host()) {
    const double rounds = std::ceil(count / machine.processors);
    return 0.1 + (count > 1 ? 4 : 0) + atomic_microseconds_ * kHostAtomicSlowdown +
           rounds * (0.05 + tiling.threads * each.instructions / machine.cycles_per_microsecond);
  }
  double held = tiling.vector * tiling.unroll * tiling.depth / 2.0;
  if (unrolls_windows(tiling, window_terms_))
    held = std::min(tiling.vector * tiling.unroll * window_terms_ / 4.0, kMostHeldOfWindows);
  for (const Pass& pass : passes_) {
    if (!tiling.cache) break;
    const bool has_odd_runs = std::ranges::any_of(pass.accesses, [&](const Access& access) {
      return access.along == Stride::Unit && is_odd(access.row_length) && access.row_length < pass.length;
    });
    const double values = pass.length / (tiling.lanes * tiling.parts) * cached_reads_[tiling.cache];
    held = std::max(held, values * (has_odd_runs ? kRegistersInOddRuns : kRegistersForValue));
  }
  const double resident = std::clamp(std::floor(65536 / (std::max(20 + held, 32.0) * tiling.threads)), 1.0, 32.0);
  const double per_processor = std::ceil(count / machine.processors);
  const double warps = per_processor * tiling.threads / 32;
  const double cycles_per_microsecond = kBusyShare * machine.cycles_per_microsecond;
  const double starting = count / machine.blocks_per_microsecond / (tiling.parts > 1 ? kRateInClusters : 1);
  const double issue = std::max(
      (warps * std::max(each.instructions / 3.2, each.transactions) + 40 * per_processor) / cycles_per_microsecond,
      starting);
  const double waves = per_processor / resident;
  const double one_block = each.waits * machine.memory_latency + 4 * each.instructions / cycles_per_microsecond;
  const double latency = std::max(waves, 1.0) * one_block;
  const bool misses = tiling.along && bytes_read_again_ * tiling.groups() * tiling.parts / count >= kUncachedRow;
  const bool leaves_cache =
      misses || (tiling.along && !tiling.in_turn &&
                 bytes_read_again_ * tiling.parts / count / tiling.groups() >= kMostlyUncachedRow);
  const double bytes = bytes_ + wasted_bytes(tiling) + (tiling.cache ? 0 : leaves_cache ? 1 : 0.5) * bytes_read_again_;
  const double atomic_speedup = has_vector_atomics_ ? 1 + kSpeedupOfVectorAtomics * std::log2(tiling.vector) : 1;
  const double from_blocks = count * machine.bytes_per_processor * (misses ? kShareOfLoneBlock : 1);
  const double memory =
      bytes / std::min(machine.bytes_per_microsecond, from_blocks) + atomic_microseconds_ / atomic_speedup;
  const double slowest = std::max({issue, latency, memory});
  // The last blocks run on a device that is mostly idle.
  const double tail = 0.1 * slowest / std::max(per_processor, 2.0) + 0.4 * one_block * std::min(waves, 1.0);
  // A lone block loads, then computes; among several, those stages overlap.
  const double in_turn = 0.03 + ((tiling.cache || tiling.parts > 1) && waves > 1 ? 0.4 / (resident * resident) : 0);
  const double overlapped = std::pow(std::pow(issue, 4) + std::pow(latency, 4) + std::pow(memory, 4), 0.25);
  const double running = tiling.parts == 1 ? overlapped
                                           : overlapped * slowdown_of_clusters(tiling, per_processor, resident) +
                                                 kExposedClusterStart * starting;
  return machine.launch + running + tail + in_turn * (issue + latency + memory - slowest);
}

}  // namespace tilewright::schedules
