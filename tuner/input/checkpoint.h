// The inputs that `--weights` gives.
#pragma once

#include "tuner/input/tensors.h"

namespace tilewright::tuner {

// Adds to `given` the other inputs that the safetensors files name, by the rules of the runtime's binding.
// Throws where a `const` parameter is then missing, or a weight has the wrong type or rank.
void add_weights(GivenTensors& given, const ir::Operator& op, const std::vector<std::string>& paths);

}  // namespace tilewright::tuner
