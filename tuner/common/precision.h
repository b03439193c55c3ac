// Which of a card's peak rates an operator can reach.
#pragma once

#include <string>

#include "compiler/problem.h"

namespace tilewright::tuner {

// The quickest arithmetic that the operator allows: "tf32", "f32" or "f64", or nothing where it has narrower numbers.
std::string precision_of(const ir::Operator& op);

}  // namespace tilewright::tuner
