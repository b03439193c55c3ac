// The first places of each row's order.
#pragma once

#include "schedules/families/ranking/row_work.h"

namespace tilewright::schedules {

struct Selection {
  int threads = 1;
  int fan = 1;    // The members of a group; 1 sorts all terms.
  int radix = 2;  // Runs that are merged at a time.
  int tile = 0;   // The most entries that a block sorts, or terms that it reads through.
};

// Whether groups of `fan` leave fewer terms to sort.
bool narrows(const planning::Program& program, const ir::Expr& ranked, const ir::Expr& places, int fan);
// The most entries that are sorted at a time.
int64_t longest_list(const planning::Program& program, const ir::Expr& ranked, const ir::Expr& places, int fan);

// Adds the work that finds the first `places` of a ranking, and gives the index at its place.
ir::Expr select(RowWork& work, const ir::Expr& ranked, const ir::Expr& places, const Selection& settings);

}  // namespace tilewright::schedules
