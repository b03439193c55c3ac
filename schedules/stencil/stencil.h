// A nest in which each thread computes a box of results from the windows around it, all in registers.
#pragma once

#include <map>
#include <vector>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

// One launch. The boxes are dealt to threads in the order of the rows, so no thread idles however short a row is.
struct TiledStencil {
  planning::Nest nest;  // One phase without loops. No reduction lies within another, unless directly.
  // By index: the values of a row that a thread takes, or those of a reduction that are unrolled in each round.
  std::map<int, int> spans;
  int threads = 0;
  std::vector<int64_t> size_multiples;

  int span(int index) const { return spans.contains(index) ? spans.at(index) : 1; }
  // Of a row, the boxes along it; of a reduction, its rounds.
  ir::Expr count(const ir::Loop& loop) const;
  ir::Expr box_count() const;
  int results_in_box() const;
};

// Reductions of one kind that nest directly, taken as one.
struct NestedReduction {
  explicit NestedReduction(const ir::Expr& outermost);

  std::vector<ir::Loop> loops;  // Outermost first.
  ir::Expr term;
};

// The distinct ones that lie within no other.
std::vector<ir::Expr> outer_reductions(const planning::Nest& nest);
// The distinct reads outside any reduction.
std::vector<ir::Expr> direct_reads(const std::vector<ir::Expr>& roots);

}  // namespace tilewright::schedules
