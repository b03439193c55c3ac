// Moves what leaves out terms of a sum into its factors, so that each term is a plain product.
#pragma once

#include <optional>

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

// `sum` with sizes for bounds, and each guard in the factors that have its rows. A guard that only repeats the range of
// a read is dropped. A window that moves with the row `slides` becomes one stretch for all of that row, or else the
// whole axis that it lies on. Null where a guard suits no factor.
ir::Expr with_guards_in_operands(Program& program, const ir::Expr& sum, const std::vector<ir::Loop>& rows,
                                 const std::optional<ir::Loop>& slides);

}  // namespace tilewright::planning
