// Why an intermediate goes through memory.
#pragma once

#include "compiler/planning/advice.h"

namespace tilewright::planning {

// One for each intermediate that `steps[writer]` stores for a later step.
Refusals fusion_refusals(const Program& program, const std::vector<Step>& steps, size_t writer);

}  // namespace tilewright::planning
