// Decides which statements share a piece: those that can share a launch.
#pragma once

#include <vector>

#include "compiler/model/draft.h"

namespace tilewright::model {

// In an order in which they can run, constants first.
std::vector<std::vector<int>> group_statements(const Draft& draft, const Flow& flow);

}  // namespace tilewright::model
