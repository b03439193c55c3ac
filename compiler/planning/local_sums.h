// Lets a part of a row take its share of a sum before the row's other totals are known. Each part measures its terms
// from its own mean or maximum, and their sums are corrected when they meet:
//   sum((x - mean)^2)   =  sum over parts of  sum((x - m)^2) + count * (m - mean)^2
//   sum(exp(x - peak))  =  sum over parts of  exp(p - peak) * sum(exp(x - p))
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/walk.h"

namespace tilewright::planning {

// `weight * sum(term)`. Only the weight uses the row's totals, and only the term varies within the part.
struct LocalSum {
  ir::Expr weight;
  ir::Expr term;
};

// A part's own mean or maximum, as its terms know it and as the weights do.
struct LocalCentre {
  ir::Expr in_term;
  ir::Expr in_weight;
};

// What a part adds to `sum`, whose term uses other totals. `centre_of` takes a Sum or a MaxOver among those, which has
// the same extent. Nothing unless the term is a short polynomial of such differences and exponentials.
std::optional<std::vector<LocalSum>> local_sums(const ir::Expr& sum, const ir::Predicate& is_total,
                                                const std::function<LocalCentre(const ir::Expr& total)>& centre_of);

}  // namespace tilewright::planning
