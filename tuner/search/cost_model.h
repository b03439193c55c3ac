// Corrects the compiler's rough estimates with what has been measured, and knows where it is unsure.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/config.h"

namespace tilewright::tuner {

// A Gaussian process over the logarithm of the time. Candidates are alike as far as their knobs' values are.
class CostModel {
 public:
  // Returns the candidate's number. They count from 0.
  size_t add(const Config& config, double estimate_us);

  // From now on the candidate and its like count as known, so that trials which run together differ.
  void expect(size_t candidate);
  // Of a candidate that is expected. No time stands for a failure.
  void observe(size_t candidate, std::optional<double> microseconds);

  // For each candidate, a loss against the best time that it could reach with luck. Only their order has meaning.
  std::vector<double> hopes();

 private:
  struct Value {
    int id = -1;                    // Negative where the candidate lacks the knob.
    std::optional<double> octaves;  // Of a number.
  };

  struct Candidate {
    std::vector<Value> values;  // By knob.
    double log_estimate = 0;    // Relative to the first candidate's.
    // Its covariance with each trial, whitened. Those of the trials themselves make up the Cholesky factor.
    std::vector<double> loadings;
    double variance = 0;
    double mean = 0;
  };

  struct Trial {
    size_t candidate;
    double deviation;  // Of its result, given the trials before it.
    bool is_pending = true;
    std::optional<double> microseconds;
  };

  static double covariance(const Candidate& a, const Candidate& b);
  void condition_on_next_trial(Candidate& candidate) const;
  void refit();

  std::map<std::string, size_t> knobs_;
  std::map<std::string, int> value_ids_;
  double first_estimate_us_ = 0;
  std::vector<Candidate> candidates_;
  std::vector<Trial> trials_;
  bool is_fitted_ = false;
  double surprise_ = 1;  // The deviations seen, over those expected.
};

}  // namespace tilewright::tuner
