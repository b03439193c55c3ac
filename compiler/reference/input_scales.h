// How large random floats should be, so that each product of an operator, however deep, comes out near 1.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::reference {

// For each tensor, a standard deviation of at most 1.
std::vector<double> input_scales(const ir::Operator& op, std::span<const int64_t> sizes);

}  // namespace tilewright::reference
