// Lets temporaries whose lives do not meet share a place in the workspace.
#pragma once

#include <span>
#include <vector>

namespace tilewright::runtime {

struct Lifetime {
  int first = -1;  // The calls that use it, both included. Negative where none does.
  int last = -1;
  double bytes = 0;  // At typical sizes.
};

// A slot for each, numbered from 0, or -1 for one that no call uses. A slot is as large as its largest temporary, so
// the answer is right for all sizes, and compact for those that are like the typical ones.
std::vector<int> assign_slots(std::span<const Lifetime> lifetimes);

}  // namespace tilewright::runtime
