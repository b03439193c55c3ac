// The IR as a `.tw` file that means the same.
#pragma once

#include <string>

#include "compiler/ir/operator.h"

namespace tilewright::ir {

// Each let must have one definition and no other statement, and no size or scalar may be named as an index
// is: a single letter, or `i` and a number.
std::string source_text(const Operator& op);

}  // namespace tilewright::ir
