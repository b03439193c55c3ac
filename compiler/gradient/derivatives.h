// The chain rule for one node. An adjoint is the gradient of the loss with respect to a value.
#pragma once

#include <cstddef>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

// The share of `adjoint`, which is that of `expr`, that goes to one of its float operands. Not for reductions.
ir::Expr operand_adjoint(const ir::Expr& expr, size_t operand, const ir::Expr& adjoint);

// The adjoint of each term of a reduction, which stands in `context`.
ir::Expr term_adjoint(Builder& builder, const ir::Expr& reduction, const ir::Expr& adjoint, const Context& context);

}  // namespace tilewright::gradient
