// Sorts rows by the weights that data chooses for them, so that each group is an ordinary product.
#pragma once

#include "compiler/planning/steps.h"

namespace tilewright::planning {

// False where `group_products` would plainly find nothing.
bool may_have_groups(const ir::Operator& op);

// `sum[g < e](where(g == key, f(g), 0))` becomes `f(key)`, and a `let` that is read only at keys is computed only
// there. It must precede the hoisting of reductions.
void pick_selected(Program& program, ir::Statements& statements);

// As `expose_totals`, but for those whose scores have other weights in each row.
Totals expose_totals_beside_groups(Program& program, ir::Statements& statements);

// The steps of normalised statements, among them `Routing`s and `GroupedProduct`s. None if there is no such product.
std::vector<Step> group_products(Program& program, const ir::Statements& statements, const Totals& totals);

}  // namespace tilewright::planning
