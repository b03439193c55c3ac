// Starts blocks, and takes their warps in turn.
#include <algorithm>
#include <utility>

#include "tests/emulator/machine.h"

namespace tilewright::emulator {
namespace {

constexpr int kRegisterGranularity = 8;
constexpr int kMostWarpsReported = 24;

void fill(const Warp& warp, const Value& value, uint64_t bits) {
  for (int lane = 0; lane < kLanes; ++lane) warp.set(value, lane, bits);
}

}  // namespace

template <typename Visit>
void Grid::for_each_sleeper(Visit visit) {
  for (Cluster& cluster : clusters_) {
    for (Block& block : cluster.blocks) {
      for (Warp& warp : block.warps) {
        if (warp.awaited) visit(warp);
      }
    }
  }
}

void Grid::run(int64_t blocks, int resident_clusters, const std::vector<uint64_t>& arguments) {
  if (blocks % launch.cluster != 0) fault("{} blocks are not whole clusters of {}", blocks, launch.cluster);
  blocks_ = blocks;
  while (std::ssize(clusters_) < resident_clusters && started_blocks_ < blocks_) {
    build(clusters_.emplace_back(), arguments);
    start_next(clusters_.back());
  }
  while (!ready_.empty() || unblock()) {
    Warp& warp = *ready_.back();
    ready_.pop_back();
    resume(warp);
  }

  std::string waits;
  int count = 0;
  for_each_sleeper([&](const Warp& warp) {
    if (++count <= kMostWarpsReported)
      waits += fmt::format("\n  {}: waits for {}", place_of(warp, std::nullopt), warp.reason());
  });
  if (count > 0) fault("a deadlock of {} warps{}", count, waits);
}

void Grid::build(Cluster& cluster, const std::vector<uint64_t>& arguments) {
  cluster.grid = this;
  cluster.blocks.resize(launch.cluster);
  for (Block& block : cluster.blocks) {
    block.cluster = &cluster;
    block.rank = &block - cluster.blocks.data();
    block.warps.resize((launch.threads + kLanes - 1) / kLanes);
    for (Warp& warp : block.warps) {
      warp.block = &block;
      warp.number = &warp - block.warps.data();
      warp.existing = ~Mask{0} >> std::max((warp.number + 1) * kLanes - launch.threads, 0);
      warp.storage.resize(program_.lasting_slots + program_.temporary_slots);
      warp.slots = warp.storage.data() + program_.lasting_slots;
      for (const Value& constant : program_.constants) fill(warp, constant, *constant.known);
      for (size_t i = 0; i < arguments.size(); ++i) fill(warp, program_.arguments[i], arguments[i]);
      for (int lane = 0; lane < kLanes; ++lane) warp.set(program_.thread, lane, warp.number * kLanes + lane);
      fill(warp, program_.shared_base, (block.rank << kRankShift) + kSharedStart);
    }
  }
}

void Grid::start_next(Cluster& cluster) {
  cluster.barrier_phases = 0;
  for (Block& block : cluster.blocks) {
    block.number = started_blocks_++;
    block.live_warps = block.warps.size();
    block.spare_registers = 0;
    block.has_awaited_predecessor = false;
    block.shared.reset(launch.shared_bytes, kernel_.shared_offsets);
    block.mbarriers.clear();
    block.named_barriers = {};
    for (Warp& warp : block.warps) {
      fill(warp, program_.block, block.number);
      warp.active = warp.existing;
      warp.next = 0;
      warp.has_ended = false;
      warp.register_limit = (launch.registers + kRegisterGranularity - 1) / kRegisterGranularity * kRegisterGranularity;
      warp.cluster_arrivals = warp.cluster_waits = 0;
      warp.loads = warp.stores = {};
      warp.products = {.uses = std::vector<ProductGroups::Use>(program_.lasting_slots)};
      make_ready(warp);
    }
  }
}

void Grid::make_ready(Warp& warp) {
  if (running_ && running_->is_running) {
    running_->is_running = false;
    ready_.push_back(running_);
  }
  warp.awaited = nullptr;
  ready_.push_back(&warp);
}

void Grid::resume(Warp& warp) {
  running_ = &warp;
  warp.is_running = true;
  const size_t count = program_.steps.size();
  size_t step = count;
  try {
    while (warp.is_running && (step = warp.next++) < count) program_.steps[step](warp);
    if (warp.is_running) end(warp);
  } catch (const runtime::Error& error) {
    fault("{}\n  in {}", error.what(), place_of(warp, step));
  }
}

void Grid::end(Warp& warp) {
  warp.is_running = false;
  warp.has_ended = true;
  if (!warp.products.reads.empty()) fault("the warp ends while a wgmma is pending");
  Block& block = *warp.block;
  --block.live_warps;
  for (NamedBarrier& barrier : block.named_barriers) {
    if (barrier.is_awaited) block.open_if_due(barrier);
  }
  Cluster& cluster = *block.cluster;
  if (launch.cluster > 1) cluster.open_barrier_if_due();
  if (block.live_warps > 0) return;
  for (const Warp& other : block.warps) {
    if (!other.stores.pending.empty()) fault("the block ends while a TMA store of warp {} is pending", other.number);
  }
  for (const auto& [offset, barrier] : block.mbarriers) {
    if (barrier.has_copies()) fault("the block ends before a copy was awaited at {}", barrier.describe());
  }
  const bool is_last = std::ranges::all_of(cluster.blocks, [](const Block& other) { return other.live_warps == 0; });
  if (is_last && started_blocks_ < blocks_) start_next(cluster);
}

// With every warp asleep, lets those that poll memory look again, or else lands the copies that one of them awaits.
bool Grid::unblock() {
  if (std::exchange(has_written, false)) {
    for (Cluster& cluster : clusters_) cluster.wake(&memory);
  }
  for_each_sleeper([&](Warp& warp) {
    Mbarrier* barrier = warp.awaited == warp.refused_by ? warp.refused_by : nullptr;
    while (barrier && ready_.empty() && barrier->has_copies()) barrier->complete_oldest_copy();
  });
  return !ready_.empty();
}

// With a `step`, also quotes its source.
std::string Grid::place_of(const Warp& warp, std::optional<size_t> step) const {
  constexpr int kLongestQuote = 160;
  std::string loops;
  std::string quote;
  const size_t at = step.value_or(warp.next);
  for (const Program::Source& source : program_.sources) {
    if (at < source.begin || at >= source.end) continue;
    if (source.counter) {
      const int32_t count = warp.get(*source.counter, std::countr_zero(warp.active) % kLanes);
      loops = fmt::format(", {} = {}", source.text, count) + loops;
    } else if (step) {
      quote += "\n  at " + source.text.substr(0, kLongestQuote);
    }
  }
  return fmt::format("block {}, warp {}{}{}", warp.block->number, warp.number, loops, quote);
}

}  // namespace tilewright::emulator
