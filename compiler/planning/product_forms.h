// Brings sums that are matrix products in disguise to the form that `match_contraction` takes. Tensor cores multiply
// whole tiles, so these forms may have more terms than the source, and other families keep the sums as they are.
#pragma once

#include "compiler/planning/interleaving.h"

namespace tilewright::planning {

struct FormedProduct {
  Nest nest;
  std::optional<Interleaving> interleaving;  // Where neighbours in its tiles are no neighbours in memory.
};

// `nest` itself where none of this makes it a product, or a better one:
// - A row that the sums divide, as groups of channels and a transposed convolution's stride do, becomes two.
// - A bound that varies becomes a guard, and each guard goes to the operand that has its indices.
// - A window that moves with a row, as a band does, stands still for each block of that row.
// - A side that guards slant across, as in a triangle, is cut into blocks, for `live_depth`.
FormedProduct in_product_form(Program& program, const Nest& nest);

// Whether tensor cores can take a sum and those directly within it, as they stand or in such a form.
bool is_product(const Program& program, const ir::Expr& sum, const std::vector<ir::Loop>& rows);

}  // namespace tilewright::planning
