// Which operators are compiled as one plan, and which are models, to be cut into pieces.
#pragma once

#include <string_view>

#include "compiler/ir/operator.h"

namespace tilewright {

inline constexpr int kMaxPlanParameters = 64;
inline constexpr int kMaxPlanStatements = 1024;  // With calls written out, as below.
inline constexpr int kMaxUncutStatements = 256;

// Whether `tune` cuts it without being asked to. A gradient is never one.
bool is_model(const ir::Operator& op);

// Throws UserError if it is too large for one plan. `what` needs that, as "a gradient" does.
void require_one_plan(const ir::Operator& op, std::string_view what);

}  // namespace tilewright
