// Turns the gradient of a read, which is a scatter, into a sum for each element of the tensor that was read.
#pragma once

#include <optional>
#include <vector>

#include "compiler/gradient/builder.h"
#include "compiler/gradient/masked.h"

namespace tilewright::gradient {

// For each turn of `loops`, `adjoint` is added to the element at `indices`.
struct Scatter {
  Context loops;
  std::vector<ir::Expr> indices;
  Masked adjoint;
};

// What `scatter` adds to the element at `element`, which loops over the whole tensor.
// Nothing where the indices cannot be solved for, and every element would have to search all the turns.
std::optional<Masked> as_sum(Builder& builder, Scatter scatter, const Context& element);

// The same scatter in fewer turns: the loops that do not choose the element become sums.
Scatter with_inner_sums(Builder& builder, Scatter scatter);

}  // namespace tilewright::gradient
