// Tells the texts of one operator apart.
#pragma once

#include <string>

#include "compiler/load.h"

namespace tilewright::tuner {

// A digest that all the operator's types and its gradient share, and that any edit of its code changes.
std::string revision_of(const OperatorSource& source);

}  // namespace tilewright::tuner
