// The times of some kernels at one point.
#pragma once

#include <map>
#include <vector>

#include "compiler/config.h"

namespace tilewright::tuner {

// Median microseconds.
using Times = std::map<Config, double>;

// At most `count`, fastest first.
std::vector<Config> fastest(const Times& times, size_t count);

// These two need at least one time.
inline Config winner_of(const Times& times) { return fastest(times, 1)[0]; }
inline double best_of(const Times& times) { return times.at(winner_of(times)); }

// An empty problem may measure 0, so no time counts as less than this.
inline constexpr double kInstant = 1e-3;

}  // namespace tilewright::tuner
