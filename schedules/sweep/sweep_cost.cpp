#include <cmath>
#include <mutex>
#include <numeric>
#include <queue>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/tensorize/limits.h"
#include "schedules/common/machine.h"
#include "schedules/sweep/live_keys.h"
#include "schedules/sweep/sweep_model.h"

namespace tilewright::schedules {
namespace {

using namespace planning;

constexpr int kSampledRows = 32;
// With more tasks than this, their lengths even out.
constexpr int64_t kMostSimulatedTasks = 1 << 14;

// What a multiprocessor does in a cycle.
constexpr double kMultiplyAdds = 2048;
constexpr double kSharedBytes = 128;
constexpr double kInstructions = 128;
constexpr double kTranscendentals = 16;
// In cycles.
constexpr double kSliceOverhead = 90;  // For each 64 rows.
constexpr double kTaskOverhead = 700;
constexpr double kBlockOverhead = 2500;
constexpr double kBoxOverhead = 40;
constexpr double kResultByTma = 0.02;
constexpr double kResultDirectly = 0.06;
// The share of the shorter of a slice's products and arithmetic that does not hide behind the longer, for two
// warpgroups.
constexpr double kExposedAtBest = 0.25;
constexpr double kExposedWithoutLag = 0.1;
constexpr double kExposedWithoutPingPong = 0.1;
// Two units that work side by side still cost this share of the less busy one's time.
constexpr double kInterference = 0.25;
// The L2 cache holds about this much of what all multiprocessors read.
constexpr double kCachedKeyBytes = 24 << 20;
// Device memory idles between two kernels for as long as it takes to deliver this much.
constexpr double kIdleBytes = 8 << 20;
// The share of their time for which the last tasks leave device memory idle, where their lengths differ.
constexpr double kIdleInLastTasks = 0.5;
constexpr double kUnluckyBand = 0.15;
// At the start all blocks fill their rings at once. This share of that time delays the first slices.
constexpr double kFillingShare = 0.1;
// Rows that no copy engine loads need these for their addresses.
constexpr int kGatheringRegisters = 56;
constexpr double kSpillingFactor = 2;
// Where all tasks start at once, shorter ones even nothing out, and the longest sets the time.
constexpr double kNeedlessTaperMicroseconds = 0.5;
// A task costs as much as this many keys more.
constexpr double kKeysOfOverhead = 200;

double side_by_side(double a, double b, double interference) { return std::max(a, b) + interference * std::min(a, b); }

}  // namespace

struct SweepModel::Work {
  // The load of the busiest of so many blocks over the average one's.
  double imbalance(int64_t tiles, int64_t blocks, const SweepTiling& tiling);

  double rows = 1;
  double batches = 1;
  double distinct_batches = 1;  // Of the keys.
  std::vector<double> keys;     // Of rows at even distances, in the order in which they start.
  double average_keys = 0;
  std::mutex mutex;
  std::map<std::array<int64_t, 5>, double> imbalances;
};

double SweepModel::Work::imbalance(int64_t tiles, int64_t blocks, const SweepTiling& tiling) {
  const auto all = static_cast<int64_t>(batches);
  if (static_cast<double>(tiles) * batches * tiling.parts > kMostSimulatedTasks) return 1;
  const std::lock_guard lock(mutex);
  const auto [known, is_new] = imbalances.try_emplace({tiles, blocks, tiling.parts, tiling.band, tiling.persist});
  if (!is_new) return known->second;
  // Persistent blocks go to and fro. Otherwise the first to be free takes the next task.
  std::vector<double> loads(blocks);
  int64_t task = 0;
  const auto start = [&](int64_t tile) {
    const double length = keys[(2 * tile + 1) * kSampledRows / (2 * tiles)] / tiling.parts + kKeysOfOverhead;
    if (tiling.persist) {
      loads[task / blocks % 2 == 0 ? task % blocks : blocks - 1 - task % blocks] += length;
    } else {
      std::ranges::pop_heap(loads, std::greater());
      loads.back() += length;
      std::ranges::push_heap(loads, std::greater());
    }
    ++task;
  };
  for (int part = 0; part < tiling.parts; ++part) {
    for (int64_t first = 0; first < all; first += tiling.band) {
      const int64_t band = std::min<int64_t>(tiling.band, all - first);
      for (int64_t place = 0; place < band * tiles; ++place) start(place / band);
    }
  }
  return known->second =
             std::ranges::max(loads) * static_cast<double>(blocks) / std::reduce(loads.begin(), loads.end());
}

std::shared_ptr<SweepModel::Work> SweepModel::work_at(const SizePoint& point) const {
  Bounds bounds(program_, point);
  bounds.bind(work_.batches);
  const auto work = std::make_shared<Work>();
  work->rows = std::max<double>(bounds.most(work_.row.extent), 1);
  work->batches = std::max(bounds.most(extents_of(work_.batches)), 1.0);
  for (const ir::Expr& operand : keyed_operands(work_.sweep))
    work->distinct_batches =
        std::max(work->distinct_batches, bounds.most(extents_of(loops_used(operand, work_.batches))));
  const LiveKeys live(work_.sweep);
  for (int sample = 0; sample < kSampledRows; ++sample) {
    const auto row = static_cast<int64_t>((sample + 0.5) / kSampledRows * work->rows);
    bounds.bind(work_.row.index, {row, row});
    int64_t begin = 0;
    int64_t end = bounds.most(work_.sweep.axis.extent);
    for (const ir::Expr& own : live.begins) begin = std::max(begin, bounds.of(own).min);
    for (const ir::Expr& own : live.ends) end = std::min(end, bounds.of(own).max);
    work->keys.push_back(static_cast<double>(std::max<int64_t>(end - begin, 1)));
  }
  if (grows_with_rows()) std::ranges::reverse(work->keys);
  // Lengths from data are taken to be spread evenly.
  work->average_keys = std::reduce(work->keys.begin(), work->keys.end()) / kSampledRows / (has_lengths_ ? 2 : 1);
  return work;
}

double SweepModel::cycles_of_slice(const SweepTiling& tiling, double together) const {
  const double elements = static_cast<double>(tiling.tile_m) * tiling.tile_n;
  const auto depth = static_cast<double>(held_depth_ + streamed_depth_);
  const double fragments = static_cast<double>(tiling.tile_m) / tensorize::kWarpgroupRows;
  const double rows_read = tiling.rows_in == SweepTiling::Shared ? depth : static_cast<double>(streamed_depth_);
  const double read =
      2 * (tiling.tile_m * rows_read + (fragments + 1) * tiling.tile_n * (depth + columns_)) / kSharedBytes;
  const double tensor =
      side_by_side(elements * (depth + columns_) / kMultiplyAdds * (is_hopper() ? 1 : 2), read, kInterference / 2);

  const double rescaled = has_peak_ && !tiling.lazy ? static_cast<double>(tiling.tile_m) * columns_ : 0;
  const double arithmetic = side_by_side((elements * instructions_ + rescaled) / kInstructions,
                                         elements * transcendentals_ / kTranscendentals, kInterference);
  const double streams = tiling.warpgroups * together;
  const double exposed = kExposedAtBest + (tiling.lag || wide_totals_ == 0 ? 0 : kExposedWithoutLag) +
                         (tiling.ping_pong ? 0 : kExposedWithoutPingPong);
  // Warpgroups that stream their scores all come to the arithmetic at once.
  const bool is_in_step = streamed_scores_ > 0 && together < 2;
  const bool gathers_rows = std::ranges::any_of(work_.operands, [](const SweepOperand& own) { return !own.read; });
  const bool spills = gathers_rows && least_registers(tiling) + kGatheringRegisters >
                                          tensorize::most_registers(tiling.warpgroups, is_hopper());
  return (spills ? kSpillingFactor : 1) *
         side_by_side(tensor, arithmetic + kSliceOverhead * fragments, is_in_step ? 1 : exposed * 2 / streams);
}

// The copy engine, the L2 cache, and the wait for a ring that is too short.
double SweepModel::fetching_a_slice(const SweepTiling& tiling, double together) const {
  const Machine machine(program_.target);
  const auto streamed = static_cast<double>(streamed_depth_);
  const double bytes = 2 * (tiling.tile_n * (keyed_width_ + streamed) / tiling.cluster + tiling.tile_m * streamed);
  double boxes = 0;
  for (const SweepOperand& operand : work_.operands) {
    const int runs = operand.page > 0 ? tiling.tile_n / std::gcd(operand.page, tiling.tile_n) : 0;
    boxes += static_cast<double>(runs * ceil_div(operand.width * 2, tensorize::kWidestSwizzle));
  }
  // A tile that serves a score and a lagging total is held for two slices.
  const bool is_held_twice = tiling.lag && keyed_width_ < held_depth_ + columns_;
  const double ahead =
      streamed > 0 ? (tiling.stages - 1.5) * kStreamedDepth / streamed : tiling.stages - (is_held_twice ? 1.6 : 0.6);
  return soft_maximum({bytes / machine.bytes_per_processor, boxes * kBoxOverhead / machine.cycles_per_microsecond,
                       machine.memory_latency / (together * ahead)});
}

double SweepModel::moving_all(const SweepTiling& tiling, const Work& work, double waves_in_band) const {
  const double keyed = 2 * work.distinct_batches * std::max(work.average_keys, work.keys[0] * (keys_vary_ ? 1 : 0)) *
                       (keyed_width_ + static_cast<double>(streamed_depth_));
  const double rows = 2 * work.batches * work.rows * static_cast<double>(held_depth_ + streamed_depth_);
  const double results = work.batches * work.rows * columns_ * (tiling.parts > 1 ? 8.0 * tiling.parts : 2);
  const double in_band = keyed * std::min(tiling.band / work.batches, 1.0);
  const double rereads = work.batches > 1 && in_band > kCachedKeyBytes ? std::max(waves_in_band / 2, 1.0) : 1;
  return (keyed * rereads + rows + results) / Machine(program_.target).bytes_per_microsecond;
}

std::function<double(const SweepTiling&)> SweepModel::cost_at(const SizePoint& point) const {
  return [this, work = work_at(point)](const SweepTiling& tiling) {
    const Machine machine(program_.target);
    const double tiles = std::ceil(work->rows / (tiling.tile_m * tiling.cluster)) * tiling.cluster;
    const double tasks = tiles * work->batches * tiling.parts;
    const double together = std::min<double>(resident_blocks(tiling), std::ceil(tasks / machine.processors));

    // Where rows differ in their keys, a task's slices straddle an edge.
    const double edge = std::min<double>(tiling.tile_m, work->rows) / 2 +
                        (tiling.tile_m % tiling.tile_n == 0 ? 0 : tiling.tile_n / 2.0);
    const auto slices_for = [&](double keys) {
      return keys_vary_ ? std::max((keys + edge) / tiling.tile_n / tiling.parts, 1.0)
                        : std::ceil(keys / tiling.tile_n / tiling.parts);
    };
    const double slice = soft_maximum(
        {cycles_of_slice(tiling, together) / machine.cycles_per_microsecond, fetching_a_slice(tiling, together)});
    const double stored = std::min<double>(tiling.tile_m, work->rows) * columns_ *
                          (is_by_tma(tiling.store) ? kResultByTma : kResultDirectly);
    const double overhead = (kTaskOverhead * (tiling.rows_in == SweepTiling::Registers ? 3 : 1) + stored +
                             (tiling.persist ? 0 : kBlockOverhead)) /
                            together / machine.cycles_per_microsecond;

    const double blocks = machine.processors * together;
    const double average = slices_for(work->average_keys) * slice + overhead;
    const double most_keys = std::ranges::max(work->keys);
    const double longest = slices_for(most_keys * (tiling.taper ? 2 - 1.0 / tiling.parts : 1)) * slice + overhead;
    const double last = slices_for(most_keys / (tiling.taper ? tiling.parts : 1)) * slice + overhead;
    // A band of under two waves suits persistent blocks at some lengths, and not at their neighbours.
    const double banded =
        std::min<double>(tiling.band, work->batches) * tiles / std::min(2 * blocks, tiles * work->batches);
    const double luck = has_ranged_rows_ && tiling.persist ? kUnluckyBand * std::max(1 - banded, 0.0) : 0;
    // Tasks whose lengths come from data even out only among blocks that do not persist.
    const double busiest = keys_vary_
                               ? tasks / machine.processors * average * (1 + luck) *
                                     work->imbalance(static_cast<int64_t>(tiles), static_cast<int64_t>(blocks), tiling)
                               : std::ceil(tasks / machine.processors) * average +
                                     std::max(last - average, 0.0) * (tiling.persist ? 2 * together : together);
    const double moving = moving_all(tiling, *work, std::min<double>(tiling.band, work->batches) * tiles / blocks);
    const double hinted = 2 * std::min(tasks, blocks) * tiling.warm * tiling.tile_n * keyed_width_;
    const double idle =
        std::abs(kIdleBytes - hinted) / machine.bytes_per_microsecond * (hinted > kIdleBytes ? 0.1 : 0.3);
    const double tail = (has_lengths_ ? last * kIdleInLastTasks : 0) +
                        (tiling.taper && tasks <= blocks ? kNeedlessTaperMicroseconds : 0);
    const double filling = kFillingShare * 2 * std::min(tasks, blocks) * tiling.stages * tiling.tile_n * keyed_width_ /
                           machine.cache_bytes_per_microsecond;
    return filling + machine.launch * (tiling.parts > 1 ? 2 : 1) + idle + tail +
           soft_maximum({std::max(busiest, longest), moving});
  };
}

}  // namespace tilewright::schedules
