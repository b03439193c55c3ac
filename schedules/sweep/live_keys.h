// Which keys a sweep's masks let through.
#pragma once

#include "schedules/sweep/sweep.h"

namespace tilewright::schedules {

struct LiveKeys {
  explicit LiveKeys(const planning::Sweep& sweep);

  // The masks that bound the keys: no key lies before any of `begins`, or at or past any of `ends`. There is an end.
  std::vector<ir::Expr> begins;
  std::vector<ir::Expr> ends;
  planning::Masks others;
};

// 1 or -1 where an integer never falls, or never rises, as `index` grows; 0 where it is constant.
std::optional<int> direction_of(const ir::Expr& expr, int index);

// For `work`'s tiling. `before` gets the launches that tabulate what cannot be worked out within a task.
Slices slices_of(planning::Program& program, const TiledSweep& work, std::vector<TiledNest>& before);

}  // namespace tilewright::schedules
