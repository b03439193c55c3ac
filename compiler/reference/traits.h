// How a value behaves along each of its indices, as far as its expression shows.
#pragma once

#include <map>
#include <set>

namespace tilewright::reference {

struct Step;
struct Version;

// The sets hold a step's slots, or a version's axes.
struct Traits {
  bool is_zero = false;
  bool vanishes = false;      // It is zero if the pattern's thinned input is,
  std::set<int> thinned;      // and so wherever one of these is not a live row.
  std::set<int> irregular;    // It repeats with the pattern's period along all others.
  std::set<int> independent;  // Along these, its error holds roundings of 16-bit operands that differ.
  // How often each value comes along one, as when a block table has more entries than there are pages.
  std::map<int, double> copies;

  double copies_along(int slot) const { return copies.contains(slot) ? copies.at(slot) : 1; }
};

// Those of the operands, and of what they read, must be known.
Traits traits_of(const Step& step);
Traits traits_of(const Version& version);

}  // namespace tilewright::reference
