// Reads sizes off the user's tensors. Unlike a call, these may be some of the inputs only, and leave sizes open.
#pragma once

#include "tuner/input/shape.h"
#include "tuner/input/tensors.h"

namespace tilewright::tuner {

// Adds the sizes that the tensors' shapes imply to `bindings`, and checks that all shapes agree. Throws UserError.
void infer_sizes(const ir::Operator& op, const GivenTensors& tensors, SizeBindings& bindings);

}  // namespace tilewright::tuner
