// Splits a nest's reductions into parts that meet in the workspace.
#pragma once

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

struct SplitNest {
  planning::Nest nest;
  bool is_partial;  // It does the parts' work, not their combination.
};

// The launches in order. The part is the last row index of a partial nest where `part_is_last`, else the first.
// With `is_online`, sums that use earlier totals share their pass over the row where they can.
std::vector<SplitNest> split_reductions(planning::Program& program, planning::Nest nest, int parts, bool part_is_last,
                                        bool is_online);

}  // namespace tilewright::schedules
