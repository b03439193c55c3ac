// Finds indices that run past the end of an axis because its size is another one, which is seldom meant.
#pragma once

#include <string>
#include <vector>

#include "compiler/problem.h"

namespace tilewright {

// A whole warning for each tensor that is overrun somewhere within `sizes`.
std::vector<std::string> find_overruns(const ir::Operator& op, const std::vector<SizeRange>& sizes);

}  // namespace tilewright
