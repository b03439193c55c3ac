#include "schedules/workspace.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"

namespace tilewright::schedules {
namespace {

using namespace planning;

constexpr int kAlignment = 256;

// Slots of one size lie side by side, so an offset's formula has a term for each size, not for each temporary.
struct Shelf {
  ir::Expr bytes;
  std::vector<size_t> busy_until;  // For each slot, the last launch that uses it.
};

struct Slot {
  size_t shelf = 0;
  int64_t place = 0;
};

// A slot that holds `bytes` and is free at `launch`; a new one where there is none.
Slot free_slot(std::vector<Shelf>& shelves, const ir::Expr& bytes, size_t launch, Bounds& bounds) {
  size_t own = shelves.size();
  for (size_t i = 0; i < shelves.size(); ++i) {
    const auto& [room, busy_until] = shelves[i];
    if (same_value(room, bytes)) own = i;
    if (own != i && bounds.of(room).min < bounds.of(bytes).max) continue;
    const auto free = std::ranges::find_if(busy_until, [&](size_t last) { return last < launch; });
    if (free != busy_until.end()) return {i, free - busy_until.begin()};
  }
  if (own == shelves.size()) shelves.push_back({bytes, {}});
  shelves[own].busy_until.push_back(launch);
  return {own, std::ssize(shelves[own].busy_until) - 1};
}

}  // namespace

Workspace lay_out_workspace(const Program& program, const std::vector<std::vector<int>>& uses) {
  std::map<int, size_t> last_use;
  for (size_t launch = 0; launch < uses.size(); ++launch) {
    for (int tensor : uses[launch]) last_use[tensor] = launch;
  }
  Bounds bounds(program);
  std::vector<Shelf> shelves;
  std::map<int, Slot> slots;  // By tensor.
  for (size_t launch = 0; launch < uses.size(); ++launch) {
    for (int tensor : uses[launch]) {
      if (slots.contains(tensor)) continue;
      const ir::Expr size = bounds.simplify(greatest(bytes_of(program, tensor), ir::integer(0)));
      const Slot slot = slots[tensor] = free_slot(shelves, ceil_div(size, kAlignment) * kAlignment, launch, bounds);
      shelves[slot.shelf].busy_until[slot.place] = last_use[tensor];
    }
  }

  std::vector<ir::Expr> starts = {ir::integer(0)};
  for (const Shelf& shelf : shelves) starts.push_back(starts.back() + shelf.bytes * std::ssize(shelf.busy_until));
  Workspace workspace{.bytes = ir::to_formula(starts.back())};
  for (const auto& [tensor, slot] : slots) {
    workspace.offsets[tensor] = ir::to_formula(starts[slot.shelf] + shelves[slot.shelf].bytes * slot.place);
  }
  return workspace;
}

std::vector<int64_t> live_bytes(const Program& program, const std::vector<std::vector<int>>& uses,
                                const SizePoint& point) {
  std::map<int, std::pair<size_t, size_t>> lives;
  for (size_t launch = 0; launch < uses.size(); ++launch) {
    for (int tensor : uses[launch]) lives.try_emplace(tensor, launch, launch).first->second.second = launch;
  }
  std::vector<int64_t> held(uses.size());
  for (const auto& [tensor, life] : lives) {
    const int64_t bytes = std::max<int64_t>(ir::evaluate_size(program.source(), bytes_of(program, tensor), point), 0);
    for (size_t launch = life.first; launch <= life.second; ++launch)
      held[launch] += ceil_div(bytes, kAlignment) * kAlignment;
  }
  return held;
}

}  // namespace tilewright::schedules
