// The terms of a product that its guards may leave, as in a triangular or banded one.
#pragma once

#include <optional>

#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/masks.h"
#include "compiler/planning/nest.h"

namespace tilewright::planning {

// Of the batches, and within k. Any other term is zero, or goes to a result that a `where` discards.
struct LiveDepth {
  ir::Expr begin;
  ir::Expr end;

  // The mean length over the batches among `rows`.
  double mean_length(Bounds bounds, const std::vector<ir::Loop>& rows) const;
};

// The comparisons of indices without which a term of `sum` does not count in `nest`, as far as they are linear.
Masks linear_guards(const Nest& nest, const ir::Expr& sum);

// Nothing where no batch can skip anything.
std::optional<LiveDepth> live_depth(const Program& program, const Nest& nest, const ir::Expr& sum,
                                    const Contraction& product);

}  // namespace tilewright::planning
