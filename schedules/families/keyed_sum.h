// Deterministic scatter-adds over many groups.
#pragma once

#include "schedules/chain/links.h"
#include "schedules/families/launch.h"

namespace tilewright::schedules {

struct KeyedSum {
  ir::Loop items;
  ir::Expr groups;
  ir::Expr key;  // Of an item: its group, or `groups` for one that is dropped.
  std::vector<ir::Loop> columns;
  ir::Expr term;                 // Of an item and the columns.
  ir::Op combine = ir::Op::Add;  // Or Min or Max, which then stands for the sum.

  ir::Expr identity() const;
};

// The sum of a group's terms, as an expression of the group and the columns, once the launches have run.
using GroupTotal = std::function<ir::Expr(const ir::Expr& group)>;

// Sorts the items by key. They are summed in runs of `run`, and those in runs again, so that a large group is spread
// over many threads.
GroupTotal sum_by_sorting(planning::Program& program, const KeyedSum& sum, int run, Launches& launches);

// More would leave each term too few bits for the documented error of a sum.
inline constexpr int64_t kMaxFixedPointItems = int64_t{1} << 25;

bool fits_fixed_point(const planning::Program& program, const KeyedSum& sum);

struct AtomicSum {
  std::vector<planning::Phase> phases;  // Each must end before the next starts.
  GroupTotal total;
};

// For additions of f32 terms. Finds each sum's largest term, and then adds 64-bit integers scaled to that. Both are
// atomic operations whose order does not show.
AtomicSum in_fixed_point(planning::Program& program, const KeyedSum& sum, planning::Place place);
// The same in the workspace, with a launch for each phase.
GroupTotal sum_in_fixed_point(planning::Program& program, const KeyedSum& sum, Launches& launches);

}  // namespace tilewright::schedules
