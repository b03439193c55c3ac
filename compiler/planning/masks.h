// Which terms of a reduction count. A bound, `where(mask, z, -inf)` and a product with a mask all become conditions.
#pragma once

#include <vector>

#include "compiler/ir/walk.h"

namespace tilewright::planning {

// All of them must hold. Each is as short as `and` allows.
using Masks = std::vector<ir::Expr>;

struct MaskedTerm {
  ir::Expr term;  // Meaningless where a mask fails.
  Masks masks;
  // Whether some term is left out outright, and not as `exp(-inf - shift)`, which is NaN where the shift is -inf too.
  bool has_gaps = false;
};

// The reduction's bound is among the masks. A condition that is not `usable` stays in the term.
MaskedTerm masked_term(const ir::Expr& reduction, const ir::Predicate& is_usable);

// What an `f32` reduction gives over nothing, or what never wins it.
ir::Expr neutral_term(ir::Op reduction);

bool orders_integers(const ir::Expr& expr);
Masks masks_of(const ir::Expr& condition);
ir::Expr all_of(const Masks& masks);
bool contains(const Masks& masks, const ir::Expr& mask);
ir::Expr negated(const ir::Expr& condition);
// `root`, simplified for where all of `masks` hold.
ir::Expr assuming(const Masks& masks, const ir::Expr& root);

}  // namespace tilewright::planning
