// Tensors that hold one slice for each layer, as `cache[3, ...]` does. A piece is passed the slice alone, or its text
// would tell the layers apart.
#pragma once

#include <vector>

#include "compiler/problem.h"

namespace tilewright::model {

struct Origin {
  int parameter = 0;
  int64_t slice = -1;  // Along its first axis, or -1 for the whole.
};

struct Unstacked {
  Problem problem;
  std::vector<Origin> origins;  // For each parameter.
};

// Adds a parameter for each slice that is used of an input whose first index is always a number within its range.
Unstacked unstack(const Problem& problem);

}  // namespace tilewright::model
