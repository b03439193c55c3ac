#include "tuner/search/cost_model.h"

#include <algorithm>
#include <cmath>

namespace tilewright::tuner {
namespace {

constexpr int kSweeps = 20;
constexpr double kRidge = 0.5;        // As if each effect had also been seen to be 0, this many times.
constexpr double kSlopeRidge = 0.05;  // Likewise holds the slope near 1.

double safe_log(double microseconds) { return std::log(std::max(microseconds, 1e-3)); }

}  // namespace

CostModel::CostModel(const std::vector<Observation>& observations) {
  if (observations.empty()) return;
  const double best = std::ranges::min(observations, {}, &Observation::measured_us).measured_us;

  struct Term {
    double* coefficient;
    double prior;
    double ridge;
    std::vector<std::pair<size_t, double>> features;  // An observation, and the term's value there.
  };
  Term offset{&offset_, 0, 0, {}};
  Term slope{&slope_, 1, kSlopeRidge, {}};
  std::map<std::pair<std::string, std::string>, Term> effects;
  std::vector<double> residuals;
  std::vector<double> weights;
  for (const Observation& seen : observations) {
    typical_log_estimate_ += safe_log(seen.estimate_us) / static_cast<double>(observations.size());
  }
  for (size_t i = 0; i < observations.size(); ++i) {
    const Observation& seen = observations[i];
    residuals.push_back(safe_log(seen.measured_us) - log_prediction(seen.config, seen.estimate_us));
    // Only the order of the fast ones matters.
    weights.push_back(std::exp(2 * (safe_log(best) - safe_log(seen.measured_us))));
    offset.features.emplace_back(i, 1);
    slope.features.emplace_back(i, safe_log(seen.estimate_us) - typical_log_estimate_);
    for (const auto& [knob, value] : seen.config.knobs) {
      effects.try_emplace({knob, value}, Term{&effects_[knob][value], 0, kRidge, {}})
          .first->second.features.emplace_back(i, 1);
    }
  }

  const auto refit = [&](const Term& term) {
    double pull = term.ridge * (term.prior - *term.coefficient);
    double stiffness = term.ridge;
    for (const auto& [i, feature] : term.features) {
      pull += weights[i] * feature * residuals[i];
      stiffness += weights[i] * feature * feature;
    }
    const double step = pull / stiffness;
    *term.coefficient += step;
    for (const auto& [i, feature] : term.features) residuals[i] -= step * feature;
  };
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    refit(offset);
    refit(slope);
    for (const auto& [setting, term] : effects) refit(term);
  }
}

double CostModel::log_prediction(const Config& config, double estimate_us) const {
  double sum = offset_ + slope_ * (safe_log(estimate_us) - typical_log_estimate_);
  for (const auto& [knob, value] : config.knobs) {
    const auto values = effects_.find(knob);
    if (values == effects_.end()) continue;
    if (const auto effect = values->second.find(value); effect != values->second.end()) sum += effect->second;
  }
  return sum;
}

double CostModel::predict(const Config& config, double estimate_us) const {
  return std::exp(log_prediction(config, estimate_us));
}

}  // namespace tilewright::tuner
