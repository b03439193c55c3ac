// Inputs with a structure that spares the reference most of its work, while a kernel still has to do all of it.
#pragma once

#include <algorithm>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/reference/host_tensor.h"

namespace tilewright::reference {

struct Pattern {
  // This input is zero, but for some rows along one axis. That suits a gradient, which is linear in `d_y`.
  int thinned = -1;
  int thinned_axis = 0;
  std::vector<int64_t> live_rows;  // Ascending.

  // Along these extents, the other float inputs repeat. That suits a loss, which needs every row.
  std::vector<ir::Expr> repeated_extents;
  int64_t period = 0;

  // This input has no negative values. Sums over a gradient's `d_y` then grow as fast as their errors do.
  int made_positive = -1;

  bool repeats(const ir::Expr& extent) const {
    return std::ranges::any_of(repeated_extents, [&](const ir::Expr& other) { return ir::equal(extent, other); });
  }
  bool repeats(const ir::Operator& op, int input, size_t axis) const {
    const ElementType type = op.tensors[input].type;
    return input != thinned && is_float(type) && !is_packed(type) && repeats(op.tensors[input].shape[axis]);
  }
};

// Those that may help, the one that keeps the most of the inputs first.
std::vector<Pattern> patterns_for(const ir::Operator& op, const Arguments& arguments);

// Where sums may drown in the errors of conditions that can go either way, as a ReLU's can. Otherwise -1.
int input_to_make_positive(const ir::Operator& op, const Arguments& arguments);

// Tensors that the pattern leaves alone share their bytes with those of `arguments`.
Arguments in_pattern(const ir::Operator& op, Arguments arguments, const Pattern& pattern);

}  // namespace tilewright::reference
