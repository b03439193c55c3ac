// What a forward pass can hand to the backward one.
#pragma once

#include <vector>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

// The same operator, with a `let` of its own for each reduction that sums up the rows of a larger value, such as a
// mean or a softmax's maximum. Those lets are its last tensors.
ir::Operator with_statistics_named(const ir::Operator& forward);

// Where the replayed `let` is a quotient of a sum and is at hand as the parameter `stored`: the quotient, with the read
// that gives its value.
ir::ExprMap<ir::Expr> stored_quotient(const Builder& builder, int let, int stored);

}  // namespace tilewright::gradient
