// The state of a running grid. A warp runs until it must wait, and a warp that it wakes goes first: so each gets as far
// ahead of the others as the program allows, which is where a missing wait shows.
#pragma once

#include <bit>
#include <deque>
#include <memory>

#include "runtime/plan/plan.h"
#include "tests/emulator/memory.h"

namespace tilewright::emulator {

inline constexpr int kWarpsInWarpgroup = 4;

struct Block;
struct Cluster;
class Grid;

// Counts arrivals and bytes.
struct Mbarrier {
  Block* block = nullptr;
  uint32_t offset = 0;
  int count = 0;
  int missing_arrivals = 0;
  int missing_bytes = 0;
  uint32_t phase = 0;
  std::deque<Span> copies;  // That will report here. They do so only when no warp can go on.
  // A thread's copies by cp.async, after which it arrives. They too end only when no warp can go on.
  struct LateArrival {
    int warp;
    std::vector<Span> copies;
  };
  std::deque<LateArrival> late_arrivals;

  bool has_copies() const { return !copies.empty() || !late_arrivals.empty(); }
  void arrive(int arrivals);
  void complete_oldest_copy();
  std::string describe() const;

 private:
  void complete_phase_if_due();
};

struct NamedBarrier {
  int threads = 0;  // That it waits for; 0 for all that have not ended.
  int arrived_warps = 0;
  bool is_awaited = false;
};

// Copies that each thread commits in groups, and awaits by their age.
struct CopyGroups {
  struct Copy {
    int lane;
    int group;
    Span span;
  };

  std::array<int, kLanes> committed{};
  std::vector<Copy> pending;

  void add(int lane, Span span) { pending.push_back({lane, committed[lane] + 1, span}); }
  void commit(Mask lanes);
  void wait(Mask lanes, int most_pending, const std::function<void(Span)>& complete);
};

// A warp's part in its warpgroup's wgmma operations. Groups are numbered from 1.
struct ProductGroups {
  struct Use {
    int written_by = 0;
    int read_by = 0;
    int assigned_at = 0;  // The number of fences before its last assignment.
  };

  int committed = 0;
  int awaited = 0;
  int fences = 0;
  std::deque<std::pair<int, std::vector<Span>>> reads;  // Of shared memory, by group.
  std::vector<Use> uses;                                // Of the lasting slots.

  Use& use(int slot) { return uses[-1 - slot]; }
};

struct Warp {
  struct alignas(64) Slot {
    uint32_t lanes[kLanes];
  };

  Block* block = nullptr;
  int number = 0;
  Mask existing = 0;
  std::vector<Slot> storage;
  Slot* slots = nullptr;

  Mask active = 0;
  size_t next = 0;  // Step.
  bool is_running = false;
  bool has_ended = false;
  const void* awaited = nullptr;        // What it sleeps on.
  std::function<std::string()> reason;  // Completes "waits for".
  Mbarrier* refused_by = nullptr;       // In the last try_wait.

  int register_limit = 0;
  int cluster_arrivals = 0;
  int cluster_waits = 0;
  CopyGroups loads;   // By cp.async.
  CopyGroups stores;  // By TMA.
  ProductGroups products;

  template <typename T = uint32_t>
  T* lanes(int slot) const {
    return reinterpret_cast<T*>(slots + slot);
  }
  uint64_t get(const Value& value, int lane) const {
    return value.type.is_wide() ? lanes<uint64_t>(value.slot)[lane] : lanes(value.slot)[lane];
  }
  void set(const Value& value, int lane, uint64_t bits) const {
    if (value.type.is_wide()) {
      lanes<uint64_t>(value.slot)[lane] = bits;
    } else {
      lanes(value.slot)[lane] = bits;
    }
  }
  // The active lanes in which a condition holds.
  Mask where(int slot) const;
  uint64_t uniform(const Value& value) const;
  void require_all_lanes() const;

  void sleep(const void* on, std::function<std::string()> why);
  // Takes the present step again when it wakes.
  void sleep_and_retry(const void* on, std::function<std::string()> why);

  // The block that a shared address lies in, and the offset there. Only some instructions reach `other_blocks`.
  std::pair<Block&, uint32_t> locate(uint32_t address, bool other_blocks = false) const;
  Mbarrier& mbarrier(uint32_t address, bool other_blocks = false) const;
  std::byte* global(uint64_t address, uint64_t bytes, uint64_t alignment, bool writes) const;
};

template <typename Visit>
void for_each_lane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
}

struct Block {
  Cluster* cluster = nullptr;
  int rank = 0;
  int64_t number = 0;
  std::vector<Warp> warps;
  int live_warps = 0;
  int spare_registers = 0;  // For one lane of a warp.
  bool has_awaited_predecessor = false;
  SharedMemory shared;
  std::map<uint32_t, Mbarrier> mbarriers;
  std::array<NamedBarrier, 16> named_barriers;

  // True if the barrier was complete.
  bool open_if_due(NamedBarrier& barrier);
};

struct Cluster {
  Grid* grid = nullptr;
  std::vector<Block> blocks;
  int barrier_phases = 0;

  void open_barrier_if_due();
  void wake(const void* awaited);
};

struct Kernel {
  Program program;
  std::map<std::string, int> shared_offsets;
};

class Grid {
 public:
  Grid(const Kernel& kernel, const plan::Launch& launch, GlobalMemory& memory)
      : memory(memory), launch(launch), kernel_(kernel), program_(kernel.program) {}

  void run(int64_t blocks, int resident_clusters, const std::vector<uint64_t>& arguments);
  void make_ready(Warp& warp);

  GlobalMemory& memory;
  const plan::Launch& launch;
  bool has_written = false;  // Global memory, since the warps that poll it last looked.

 private:
  void build(Cluster& cluster, const std::vector<uint64_t>& arguments);
  void start_next(Cluster& cluster);
  void resume(Warp& warp);
  void end(Warp& warp);
  bool unblock();
  std::string place_of(const Warp& warp, std::optional<size_t> step) const;
  template <typename Visit>
  void for_each_sleeper(Visit visit);

  const Kernel& kernel_;
  const Program& program_;
  std::deque<Cluster> clusters_;
  std::vector<Warp*> ready_;  // The last goes first.
  Warp* running_ = nullptr;
  int64_t started_blocks_ = 0;
  int64_t blocks_ = 0;
};

}  // namespace tilewright::emulator
