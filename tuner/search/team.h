// Picks the few kernels that serve a range, and times them wherever the choice rests on a forecast.
#pragma once

#include <functional>

#include "tuner/search/forecast.h"

namespace tilewright::tuner {

// How the choice learns more.
struct Tryouts {
  std::function<bool(const Config&)> may_recruit;
  std::function<void(const Config&)> request;  // It will be timed soon.
  std::function<std::optional<double>(const Config&, const SizePoint&, double rival_us)> time;
  std::function<bool()> is_time_up;
};

// What a forecast may be off by.
inline constexpr double kDoubt = 1.05;

// At most `most` of the forecast's kernels. A kernel that is good at many cells may have won none, so the members'
// neighbours join the forecast where they promise to do better.
std::vector<size_t> pick_team(Forecast& forecast, size_t most, const Tryouts& tryouts);

}  // namespace tilewright::tuner
