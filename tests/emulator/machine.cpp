#include "tests/emulator/machine.h"

#include <algorithm>

namespace tilewright::emulator {

void Mbarrier::arrive(int arrivals) {
  if (arrivals > missing_arrivals) fault("too many arrivals at {}", describe());
  missing_arrivals -= arrivals;
  complete_phase_if_due();
}

void Mbarrier::complete_oldest_copy() {
  if (copies.empty()) {
    for (const Span span : late_arrivals.front().copies) block->shared.end_write(span, late_arrivals.front().warp);
    late_arrivals.pop_front();
    return arrive(1);
  }
  block->shared.end_write(copies.front());
  missing_bytes -= copies.front().bytes;
  copies.pop_front();
  complete_phase_if_due();
}

void Mbarrier::complete_phase_if_due() {
  if (missing_arrivals != 0 || missing_bytes != 0) return;
  if (!copies.empty())
    fault("a phase ends before all of its copies, since too few bytes were expected at {}", describe());
  ++phase;
  missing_arrivals = count;
  block->cluster->wake(this);
}

std::string Mbarrier::describe() const {
  return fmt::format("the mbarrier at {} of block {}, whose phase {} lacks {} of {} arrivals and {} bytes",
                     block->shared.describe(offset), block->number, phase, missing_arrivals, count, missing_bytes);
}

void CopyGroups::commit(Mask lanes) {
  for_each_lane(lanes, [&](int lane) { ++committed[lane]; });
}

void CopyGroups::wait(Mask lanes, int most_pending, const std::function<void(Span)>& complete) {
  std::erase_if(pending, [&](const Copy& copy) {
    const bool is_due = (lanes >> copy.lane & 1) != 0 && copy.group <= committed[copy.lane] - most_pending;
    if (is_due) complete(copy.span);
    return is_due;
  });
}

Mask Warp::where(int slot) const {
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= (lanes(slot)[lane] & 1) << lane;
  return mask & active;
}

uint64_t Warp::uniform(const Value& value) const {
  const uint64_t first = get(value, std::countr_zero(active));
  for_each_lane(active, [&](int lane) {
    if (get(value, lane) != first) fault("an operand that must be the same in all lanes differs in lane {}", lane);
  });
  return first;
}

void Warp::require_all_lanes() const {
  if (active != existing) fault("the whole warp must take this instruction, and only lanes {:#010x} do", active);
}

void Warp::sleep(const void* on, std::function<std::string()> why) {
  awaited = on;
  reason = std::move(why);
  is_running = false;
}

void Warp::sleep_and_retry(const void* on, std::function<std::string()> why) {
  --next;
  sleep(on, std::move(why));
}

std::pair<Block&, uint32_t> Warp::locate(uint32_t address, bool other_blocks) const {
  const uint32_t rank = address >> kRankShift;
  const uint32_t offset = address - (rank << kRankShift) - kSharedStart;
  if (rank == block->rank) return {*block, offset};
  if (!other_blocks || rank >= block->cluster->blocks.size())
    fault("the shared address {:#x} is out of bounds, in a block of rank {}", address, rank);
  Block& other = block->cluster->blocks[rank];
  if (other.live_warps == 0) fault("it reaches into the shared memory of block {}, which has ended", other.number);
  return {other, offset};
}

Mbarrier& Warp::mbarrier(uint32_t address, bool other_blocks) const {
  const auto [owner, offset] = locate(address, other_blocks);
  const auto found = owner.mbarriers.find(offset);
  if (found == owner.mbarriers.end())
    fault("no mbarrier has been initialised at {} of block {}", owner.shared.describe(offset), owner.number);
  return found->second;
}

std::byte* Warp::global(uint64_t address, uint64_t bytes, uint64_t alignment, bool writes) const {
  Grid& grid = *block->cluster->grid;
  if (writes && grid.launch.overlap && !block->has_awaited_predecessor)
    fault("global memory is written before griddepcontrol.wait");
  grid.has_written |= writes;
  return grid.memory.at(address, bytes, alignment);
}

bool Block::open_if_due(NamedBarrier& barrier) {
  const int needed = barrier.threads == 0 ? live_warps : barrier.threads / kLanes;
  if (barrier.arrived_warps == 0 || barrier.arrived_warps < needed) return false;
  if (!barrier.is_awaited)
    fault("barrier {} is completed by arrivals alone, with no warp waiting", &barrier - &named_barriers[0]);
  barrier = {};
  cluster->wake(&barrier);
  return true;
}

void Cluster::open_barrier_if_due() {
  for (const Block& block : blocks) {
    for (const Warp& warp : block.warps) {
      if (!warp.has_ended && warp.cluster_arrivals <= barrier_phases) return;
    }
  }
  ++barrier_phases;
  wake(&barrier_phases);
}

void Cluster::wake(const void* awaited) {
  for (Block& block : blocks) {
    for (Warp& warp : block.warps) {
      if (warp.awaited == awaited) grid->make_ready(warp);
    }
  }
}

}  // namespace tilewright::emulator
