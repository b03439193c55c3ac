// Percentiles of timing samples, and when to stop taking more.
#pragma once

#include <vector>

#include "tuner/common/trial.h"

namespace tilewright::tuner {

Timing summarise(std::vector<double> samples);

// The median, raised a little where slow samples trail far behind it. Overlapping launches can settle into a good
// placement of their blocks or a bad one, and an application is less lucky in that than a run of equal calls.
double dependable_time(const Timing& timing);

struct StoppingRule {
  double rival_us = 0;  // The time to beat; 0 where there is none.
  int min_samples = 5;
  int max_samples = 15;
  double max_seconds = 0.25;

  bool is_met(const std::vector<double>& samples, double seconds_spent) const;
};

}  // namespace tilewright::tuner
