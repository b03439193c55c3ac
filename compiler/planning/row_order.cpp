#include "compiler/planning/row_order.h"

#include <algorithm>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {

void order_rows_like_results(Nest& nest) {
  // The tile of a matrix is stored either way.
  if (nest.rows.size() < 3 || nest.phases.size() != 1 || !nest.phases[0].spread.empty()) return;
  const int last = nest.rows.back().index;
  const auto runs_along_last = [&](const std::vector<ir::Expr>& at) {
    return !at.empty() && uses_index(at.back(), last);
  };
  const std::vector<Store>& stores = nest.phases[0].stores;
  const std::vector<ir::Expr>& place = stores[0].indices;
  if (!has_reduction(stores[0].value) || !std::ranges::is_permutation(place, indices_of(nest.rows), ir::equal) ||
      std::ranges::any_of(stores, runs_along_last, &Store::indices) ||
      std::ranges::any_of(nodes_of(nest, is_read), runs_along_last, &ir::Node::operands)) {
    return;
  }
  std::ranges::sort(nest.rows, {}, [&](const ir::Loop& row) {
    return std::ranges::find_if(place, [&](const ir::Expr& at) { return is_index(at, row.index); });
  });
}

}  // namespace tilewright::planning
