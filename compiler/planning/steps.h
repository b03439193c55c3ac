// Groups a normalised program's statements into steps, each of which a schedule family compiles on its own.
#pragma once

#include <variant>

#include "compiler/planning/chain.h"
#include "compiler/planning/routing.h"
#include "compiler/planning/sweep.h"

namespace tilewright::planning {

struct LoopStep {
  ir::Statement statement;
  bool starts_at_zero = false;  // Nothing has written the target yet: it stands for zeros and holds garbage.
};

// The element at `indices` as it was before the `for`.
ir::Expr value_before(const Program& program, const LoopStep& step, const std::vector<ir::Expr>& indices);

// Definitions fused over common rows, one `for`, totals with the definitions that finish them, a sort of rows into
// groups, a product over such groups, or recurrences with what follows from them.
using Step = std::variant<Nest, LoopStep, Sweep, Routing, GroupedProduct, Chain>;

std::vector<Step> group_into_steps(Program& program, const ir::Statements& statements, const Totals& totals);
// Likewise, but a recurrence that other statements can join is a Chain.
std::vector<Step> group_with_chains(Program& program, const ir::Statements& statements, const Totals& totals);

}  // namespace tilewright::planning
