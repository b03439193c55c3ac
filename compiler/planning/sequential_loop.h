// What can be proved about a `for` statement.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// `t[i] += e` as `t[i] = t[i] + e`, and back where the statement has that form.
ir::Statement as_assignment(const Program& program, ir::Statement statement);
ir::Statement as_accumulation(const Program& program, ir::Statement statement);

// Whether a `+=` may add its terms in any order. A narrow integer saturates at each step, so its terms must not
// change sign.
bool is_reorderable_sum(const Program& program, const ir::Statement& statement);

// Whether the statement writes each element of its target exactly once.
bool covers_target(const Program& program, const ir::Statement& statement);

struct LoopRoles {
  std::vector<ir::Loop> independent;  // Their iterations touch different elements. In the order of the target's axes.
  std::vector<ir::Loop> ordered;      // The others, outermost first.
};

LoopRoles classify_loops(const ir::Statement& statement);

}  // namespace tilewright::planning
