// The chain rule for one node. An adjoint is the gradient of the loss with respect to a value.
#pragma once

#include <cstddef>

#include "compiler/gradient/builder.h"
#include "compiler/gradient/masked.h"

namespace tilewright::gradient {

// The share of `adjoint`, which is that of `expr`, that goes to one of its float operands. Not for reductions.
// `value` is `expr`, or a cheaper way to the value of a quotient.
Masked operand_adjoint(const ir::Expr& expr, const ir::Expr& value, size_t operand, const Masked& adjoint);

// The adjoint of each term of a reduction, which stands in `context`.
Masked term_adjoint(Builder& builder, const ir::Expr& reduction, const Masked& adjoint, const Context& context);

}  // namespace tilewright::gradient
