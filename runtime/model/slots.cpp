#include "runtime/model/slots.h"

#include <algorithm>
#include <numeric>

namespace tilewright::runtime {

std::vector<int> assign_slots(std::span<const Lifetime> lifetimes) {
  std::vector<int> largest_first(lifetimes.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::sort(largest_first, {}, [&](int i) { return std::pair(-lifetimes[i].bytes, i); });

  std::vector<int> slots(lifetimes.size(), -1);
  std::vector<std::vector<int>> tenants;  // Of each slot, in the order of time.
  for (const int index : largest_first) {
    const Lifetime& life = lifetimes[index];
    for (int slot = 0; life.first >= 0 && slots[index] < 0; ++slot) {
      if (slot == std::ssize(tenants)) tenants.emplace_back();
      const auto next =
          std::ranges::lower_bound(tenants[slot], life.first, {}, [&](int i) { return lifetimes[i].last; });
      if (next != tenants[slot].end() && lifetimes[*next].first <= life.last) continue;
      tenants[slot].insert(next, index);
      slots[index] = slot;
    }
  }
  return slots;
}

}  // namespace tilewright::runtime
