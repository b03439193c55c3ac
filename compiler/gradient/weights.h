// A softmax masks its scores with -inf, or its weights with zero. The gradient says so with a mask of its own, which
// lets schedules skip those terms, and keeps the NaN of a row that has no weights out of the other rows' gradients.
#pragma once

#include <vector>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

// The conditions without which `weight` is zero, where it is a multiple of an exponential.
std::vector<ir::Expr> masks_of_weight(const Builder& builder, const ir::Expr& weight, const Context& context);

}  // namespace tilewright::gradient
