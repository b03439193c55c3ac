#pragma once

#include "compiler/ir/operator.h"

namespace tilewright::gradient {

// Drops the lets that no parameter depends on, and gives each loop and reduction an index of its own again.
void tidy(ir::Operator& op);

}  // namespace tilewright::gradient
