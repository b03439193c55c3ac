// A cell is timed at its largest sizes. Where a kernel's time steps within it, another may win below the step.
#pragma once

#include <functional>
#include <optional>

#include "tuner/search/grid.h"

namespace tilewright::tuner {

struct Cut {
  size_t axis = 0;
  int64_t last = 0;  // Of the lower part.
  double regret = 1;
};

// `regret` gives the expected time of the cell's winner at a point, over that of the best kernel known.
// The cut is where that is worst. There is none where it is close to 1 throughout.
std::optional<Cut> best_cut(const Cell& cell, const std::function<double(const SizePoint&)>& regret);

// Takes the lower part out of `cell`.
Cell cut_off(Cell& cell, const Cut& cut);

}  // namespace tilewright::tuner
