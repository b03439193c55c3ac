// A stable sort by small keys, as launches of ordinary nests.
#pragma once

#include "schedules/families/launch.h"

namespace tilewright::schedules {

// Two tensors of rank 1: the keys in ascending order, and where each was before.
struct Sorted {
  int keys;
  int items;
};

// Every element of the tensor `keys` lies in [0, limit).
Sorted radix_sort(planning::Program& program, int keys, int64_t limit, Launches& launches);

}  // namespace tilewright::schedules
