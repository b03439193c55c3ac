// However a softmax-weighted sum is spelled, it is differentiated as `sum[j](p * v) / l`. The gradient of `l` is then a
// sum over the result's width, of the result times its gradient, and takes no pass over `j`.
#pragma once

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

// `expr` in that form, or null where it is no such sum or has the form already. The reductions in its operands have
// been named.
ir::Expr with_normaliser_outside(Builder& builder, const ir::Expr& expr, const Context& context);

}  // namespace tilewright::gradient
