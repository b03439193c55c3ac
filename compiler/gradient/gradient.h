// Reverse-mode differentiation of a whole operator.
#pragma once

#include "compiler/ir/operator.h"

namespace tilewright::gradient {

// `NAME.grad`: takes the inputs of `forward` and `d_OUTPUT` for each float output, and gives `d_INPUT` for each
// float tensor input that is not `const`. Throws UserError, naming what cannot be differentiated.
ir::Operator differentiate(const ir::Operator& forward);

// A forward pass that keeps what the backward one would otherwise compute again.
struct Passes {
  ir::Operator forward;   // `NAME.forward`: also gives the statistics of rows, as `saved_0` and so on.
  ir::Operator backward;  // `NAME.backward`: `NAME.grad`, which then also takes the float outputs of `forward`.
};

Passes differentiate_with_reuse(const ir::Operator& forward);

}  // namespace tilewright::gradient
