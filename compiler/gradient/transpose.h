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

// Where a batch of products reads a view, as attention reads q, k and v in one tensor, the gradient of that view gets a
// `let` with the products' own indices, which only they can be tiled by. Any other scatter stays as it is.
Scatter with_view_named(Builder& builder, const std::string& name, Scatter scatter);

}  // namespace tilewright::gradient
