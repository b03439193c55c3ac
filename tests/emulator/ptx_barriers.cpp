// Named barriers, the cluster's barrier, mbarriers and fences.
#include <utility>

#include "tests/emulator/ptx.h"

namespace tilewright::emulator {
namespace {

void named_barrier(Instruction& ptx) {
  const bool waits = !ptx.has("arrive");
  const Value count = ptx.operand_count() > 1 ? ptx.in(1, kU32) : ptx.builder.constant(kU32, 0);
  ptx.builder.add([=, name = ptx.in(0, kU32)](Warp& warp) {
    warp.require_all_lanes();
    Block& block = *warp.block;
    const uint64_t id = warp.uniform(name);
    const int threads = warp.uniform(count);
    if (id >= block.named_barriers.size()) fault("there is no barrier {}", id);
    if (threads % kLanes != 0) fault("barrier {} counts {} threads, which are not whole warps", id, threads);
    NamedBarrier& barrier = block.named_barriers[id];
    if (barrier.arrived_warps > 0 && barrier.threads != threads)
      fault("barrier {} counts {} threads here, and {} in a warp that came before", id, threads, barrier.threads);
    barrier.threads = threads;
    barrier.is_awaited |= waits;
    ++barrier.arrived_warps;
    if (block.open_if_due(barrier) || !waits) return;
    warp.sleep(&barrier, [&barrier, id] {
      return fmt::format("barrier {}, which has {} of {} threads", id, barrier.arrived_warps * kLanes,
                         barrier.threads == 0 ? "all" : std::to_string(barrier.threads));
    });
  });
}

void arrive_at_cluster(Instruction& ptx) {
  ptx.builder.add([](Warp& warp) {
    warp.require_all_lanes();
    if (warp.cluster_arrivals++ > warp.cluster_waits)
      fault("it arrives at the cluster's barrier twice, without a wait");
    warp.block->cluster->open_barrier_if_due();
  });
}

void wait_for_cluster(Instruction& ptx) {
  ptx.builder.add([](Warp& warp) {
    const int& phases = warp.block->cluster->barrier_phases;
    if (phases <= warp.cluster_waits) return warp.sleep_and_retry(&phases, [] { return "the cluster's barrier"; });
    ++warp.cluster_waits;
  });
}

// True if the mbarrier may lie in another block.
bool reaches_cluster(Instruction& ptx) {
  for (const char* usual : {"b64", "shared", "shared::cta"}) ptx.has(usual);
  return ptx.has("shared::cluster");
}

void initialise(Instruction& ptx) {
  constexpr int kLargestCount = (1 << 20) - 1;
  reaches_cluster(ptx);
  ptx.builder.add([address = ptx.in(0, kU32), counts = ptx.in(1, kU32)](Warp& warp) {
    for_each_lane(warp.active, [&](int lane) {
      const auto [block, offset] = warp.locate(warp.get(address, lane));
      const int count = warp.get(counts, lane);
      if (count < 1 || count > kLargestCount) fault("an mbarrier cannot count {} arrivals", count);
      block.shared.set_aside_for_barrier({offset, sizeof(uint64_t)});
      block.mbarriers[offset] = {&block, offset, count, count};
    });
  });
}

// The last operand is a number of bytes where there is an expect_tx, and otherwise one of arrivals.
void arrive_or_expect(Instruction& ptx) {
  const bool is_remote = reaches_cluster(ptx);
  const bool arrives = ptx.has("arrive");
  const bool expects = ptx.has("expect_tx");
  const size_t first = arrives ? 1 : 0;
  const Value amount = ptx.operand_count() > first + 1 ? ptx.in(first + 1, kU32) : ptx.builder.constant(kU32, 1);
  ptx.builder.add([=, address = ptx.in(first, kU32)](Warp& warp) {
    for_each_lane(warp.active, [&](int lane) {
      Mbarrier& barrier = warp.mbarrier(warp.get(address, lane), is_remote);
      if (expects) barrier.missing_bytes += warp.get(amount, lane);
      if (arrives) barrier.arrive(expects ? 1 : warp.get(amount, lane));
    });
  });
}

// A phase is known only by its parity, so any but the present one counts as complete.
void try_wait(Instruction& ptx) {
  reaches_cluster(ptx);
  const Value is_done = ptx.builder.temporary(kBool);
  ptx.builder.add([=, address = ptx.in(1, kU32), parities = ptx.in(2, kU32)](Warp& warp) {
    Mbarrier* barrier = nullptr;
    uint64_t last_address = 0;
    for_each_lane(warp.active, [&](int lane) {
      const uint64_t own = warp.get(address, lane);
      if (std::exchange(last_address, own) != own || !barrier) barrier = &warp.mbarrier(own);
      const uint64_t parity = warp.get(parities, lane);
      if (parity > 1) fault("the parity of a phase is 0 or 1, not {}", parity);
      warp.set(is_done, lane, barrier->phase % 2 != parity);
      if (barrier->phase % 2 == parity) warp.refused_by = barrier;
    });
  });
  ptx.out(0, is_done);
}

void fence_proxy(Instruction& ptx) {
  for (const char* space : {"shared::cta", "shared::cluster"}) ptx.has(space);
  if (!ptx.has("global")) ptx.builder.add([](Warp& warp) { warp.block->shared.fence_proxy(warp.number); });
}

void fence(Instruction& ptx) {
  for (const char* kind : {"sc", "mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"})
    ptx.has(kind);
}

void await_predecessor(Instruction& ptx) {
  ptx.builder.add([](Warp& warp) { warp.block->has_awaited_predecessor = true; });
}

}  // namespace

Instructions barrier_instructions() {
  return {{"bar", named_barrier},
          {"barrier", named_barrier},
          {"barrier.cluster.arrive", arrive_at_cluster},
          {"barrier.cluster.wait", wait_for_cluster},
          {"mbarrier.init", initialise},
          {"mbarrier.arrive", arrive_or_expect},
          {"mbarrier.expect_tx", arrive_or_expect},
          {"mbarrier.try_wait.parity", try_wait},
          {"mbarrier.test_wait.parity", try_wait},
          {"fence.proxy.async", fence_proxy},
          {"fence", fence},
          {"griddepcontrol.wait", await_predecessor},
          {"griddepcontrol.launch_dependents", [](Instruction&) {}}};
}

}  // namespace tilewright::emulator
