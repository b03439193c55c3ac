// Corrects the compiler's rough estimates with what has been measured.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/config.h"

namespace tilewright::tuner {

// Fits log(measured) as a multiple of log(estimate) plus an effect for each knob's value, by ridge regression.
class CostModel {
 public:
  struct Observation {
    Config config;
    double estimate_us = 0;
    double measured_us = 0;
  };

  explicit CostModel(const std::vector<Observation>& observations);

  double predict(const Config& config, double estimate_us) const;

 private:
  double log_prediction(const Config& config, double estimate_us) const;

  double offset_ = 0;
  double slope_ = 1;
  double typical_log_estimate_ = 0;
  std::map<std::string, std::map<std::string, double>> effects_;  // By knob, then by value.
};

}  // namespace tilewright::tuner
