// A deterministic scatter-add over many groups: a stable sort of the items by key, then a sum over each group.
#pragma once

#include "schedules/launch.h"

namespace tilewright::schedules {

struct KeyedSum {
  ir::Loop items;
  ir::Expr groups;
  ir::Expr key;  // Of an item: its group, or `groups` for one that is dropped.
  std::vector<ir::Loop> columns;
  ir::Expr term;  // Of an item and the columns.
};

// Adds launches, and gives the sum of a group's terms as an expression of the group and the columns.
// Items are summed in runs of `run`, and those in runs again, so that a large group is spread over many threads.
std::function<ir::Expr(const ir::Expr& group)> sum_by_sorting(planning::Program& program, const KeyedSum& sum, int run,
                                                              Launches& launches);

}  // namespace tilewright::schedules
