// The knob `wait=1+3`: launches, counted from 1, that start only once the kernel before them has ended.
#pragma once

#include <set>

#include "compiler/config.h"
#include "runtime/plan/plan.h"

namespace tilewright {

inline constexpr const char* kWaitKnob = "wait";

using Waits = std::set<int>;

Config with_waits(Config config, const Waits& waits);

// Throws UserError where `config` names no launch of the plan. The code is the same with any waits.
void apply_waits(const Config& config, plan::Plan& plan);

}  // namespace tilewright
