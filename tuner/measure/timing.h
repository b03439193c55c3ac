// The three timing methods. docs/tuning.md describes them.
#pragma once

#include <vector>

#include "tuner/measure/entrant.h"

namespace tilewright::tuner {

// Stops early once the kernel is clearly slower than `rival_us`, unless that is 0.
Timing time_alone(const Entrant& entrant, Method method, double rival_us, double warm_up_seconds);

// The entrants take `turns` turns of a few samples each, so that drifting clocks treat all alike.
std::vector<Timing> time_in_turns(const std::vector<const Entrant*>& entrants, Method method, int turns);

// Roughly what one turn takes, for a kernel of so many microseconds.
double seconds_of_a_turn(double microseconds);

}  // namespace tilewright::tuner
