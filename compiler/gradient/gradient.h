// Reverse-mode differentiation of a whole operator.
#pragma once

#include "compiler/ir/operator.h"

namespace tilewright::gradient {

// `NAME.grad`: takes the inputs of `forward` and `d_OUTPUT` for each float output, and gives `d_INPUT` for each
// float tensor input that is not `const`. Throws UserError, naming what cannot be differentiated.
ir::Operator differentiate(const ir::Operator& forward);

}  // namespace tilewright::gradient
