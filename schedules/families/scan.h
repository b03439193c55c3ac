// First-order recurrences in parallel, as launches of ordinary nests.
#pragma once

#include "schedules/chain/links.h"
#include "schedules/families/launch.h"

namespace tilewright::schedules {

// Element 0 is its link's offset; each later one is its link applied to the one before.
struct Scan {
  std::vector<ir::Loop> rows;
  ir::Expr length;
  LinkAlgebra algebra;
  std::function<Link(const ir::Expr& position)> link;
  std::function<planning::Store(const ir::Expr& position, const ir::Expr& value)> store;
};

// A tile is `threads` runs of `run` elements. With one thread, tiles are rows like any other.
Launches scan_launches(planning::Program& program, const Scan& scan, int threads, int run);

// The sums of `counts` up to and including each element, a tensor of rank 1.
int running_sum(planning::Program& program, int counts, Launches& launches);

}  // namespace tilewright::schedules
