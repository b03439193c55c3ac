#include "schedules/workspace.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"

namespace tilewright::schedules {

using namespace planning;

Workspace lay_out_workspace(const Program& program, const std::vector<std::vector<int>>& uses) {
  constexpr int kAlignment = 256;
  std::map<int, size_t> last_use;
  for (size_t launch = 0; launch < uses.size(); ++launch) {
    for (int tensor : uses[launch]) last_use[tensor] = launch;
  }
  struct Slot {
    ir::Expr bytes;
    ir::Expr offset;
    size_t busy_until;
  };
  std::vector<Slot> slots;
  Workspace workspace;
  ir::Expr end = ir::integer(0);
  for (size_t launch = 0; launch < uses.size(); ++launch) {
    for (int tensor : uses[launch]) {
      if (workspace.offsets.contains(tensor)) continue;
      const ir::Expr size = Bounds(program).simplify(greatest(bytes_of(program, tensor), ir::integer(0)));
      const ir::Expr bytes = ceil_div(size, kAlignment) * kAlignment;
      auto slot = std::ranges::find_if(slots, [&](const Slot& free) {
        const bool holds =
            same_value(free.bytes, bytes) || Bounds(program).of(free.bytes).min >= Bounds(program).of(bytes).max;
        return free.busy_until < launch && holds;
      });
      if (slot == slots.end()) {
        slot = slots.insert(slot, {bytes, end, 0});
        end = end + bytes;
      }
      slot->busy_until = last_use[tensor];
      workspace.offsets[tensor] = ir::to_formula(slot->offset);
    }
  }
  workspace.bytes = ir::to_formula(end);
  return workspace;
}

}  // namespace tilewright::schedules
