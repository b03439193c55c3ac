#pragma once

#include "compiler/ir/operator.h"

namespace tilewright::gradient {

// Drops the lets that no parameter depends on, and gives each loop and reduction an index of its own again. The
// inputs come first, then the outputs, then the lets. Gives each tensor's new number, or -1.
std::vector<int> tidy(ir::Operator& op);

}  // namespace tilewright::gradient
