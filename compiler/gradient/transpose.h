// Turns the gradient of a read, which is a scatter, into a sum for each element of the tensor that was read.
#pragma once

#include <optional>
#include <vector>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

// For each turn of `loops`, `value` is added to the element at `indices`.
struct Scatter {
  Context loops;
  std::vector<ir::Expr> indices;
  ir::Expr value;
};

// What `scatter` adds to the element at `element`, which loops over the whole tensor.
// Nothing where the indices cannot be solved for, and every element would have to search all the turns.
std::optional<ir::Expr> as_sum(Builder& builder, Scatter scatter, const Context& element);

}  // namespace tilewright::gradient
