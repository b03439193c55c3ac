#include "tuner/search/cost_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/common/text.h"
#include "tuner/search/times.h"

namespace tilewright::tuner {
namespace {

// These were fitted by replaying exhaustive searches. Half or twice any one of them does nearly as well.
constexpr double kTrust = 0.7;  // The share of an estimated loss that is expected to come true.
// Standard deviations: of that share, of one knob's own effect, of the knobs' joint effect, and of a trial.
constexpr double kTrustDeviation = 0.4;
constexpr double kKnobDeviation = 0.04;
constexpr double kJointDeviation = 0.1;
constexpr double kNoise = 0.015;
// Distances between two values of a knob. The correlation of joint effects falls by e over a distance of 1.
constexpr double kChange = 0.15;
constexpr double kOctave = 0.15;
constexpr double kOtherWord = 0.45;
constexpr double kOwnEffectDecay = 4;
constexpr double kLuck = 1.5;  // In standard deviations.

constexpr double kLargestLogEstimate = 1.5;
constexpr double kFailure = 1;  // As a loss.
constexpr double kTrialsAsPrior = 5;

double safe_log(double microseconds) { return std::log(std::max(microseconds, kInstant)); }

// Only the order of the fast ones matters, and a very slow one must not drag its like down with it.
double softened(double loss) {
  constexpr double kKnee = 0.3;
  return kKnee * std::log1p(loss / kKnee);
}

double dot(const std::vector<double>& shorter, const std::vector<double>& longer) {
  return std::transform_reduce(shorter.begin(), shorter.end(), longer.begin(), 0.0);
}

}  // namespace

double CostModel::covariance(const Candidate& a, const Candidate& b) {
  double own = 0;
  double distance = a.values.size() == b.values.size() ? 0 : INFINITY;
  for (size_t knob = 0; knob < std::min(a.values.size(), b.values.size()); ++knob) {
    const Value& x = a.values[knob];
    const Value& y = b.values[knob];
    if (x.id == y.id) {
      own += x.id < 0 ? 0 : 1;
    } else if (x.id < 0 || y.id < 0 || x.octaves.has_value() != y.octaves.has_value()) {
      distance = INFINITY;
    } else {
      const double apart = x.octaves ? kChange + kOctave * std::abs(*x.octaves - *y.octaves) : kOtherWord;
      own += std::exp(-kOwnEffectDecay * apart);
      distance += apart;
    }
  }
  // The 1 lets the trials set the overall level.
  return 1 + kTrustDeviation * kTrustDeviation * a.log_estimate * b.log_estimate +
         kKnobDeviation * kKnobDeviation * own + kJointDeviation * kJointDeviation * std::exp(-distance);
}

void CostModel::condition_on_next_trial(Candidate& candidate) const {
  const Trial& trial = trials_[candidate.loadings.size()];
  const Candidate& tried = candidates_[trial.candidate];
  const double loading = (covariance(candidate, tried) - dot(candidate.loadings, tried.loadings)) / trial.deviation;
  candidate.loadings.push_back(loading);
  candidate.variance = std::max(candidate.variance - loading * loading, 0.0);
}

size_t CostModel::add(const Config& config, double estimate_us) {
  if (candidates_.empty()) first_estimate_us_ = estimate_us;
  Candidate candidate;
  for (const auto& [name, value] : config.knobs) {
    const size_t knob = knobs_.try_emplace(name, knobs_.size()).first->second;
    candidate.values.resize(std::max(candidate.values.size(), knob + 1));
    candidate.values[knob].id = value_ids_.try_emplace(value, value_ids_.size()).first->second;
    if (const auto number = number_in<int64_t>(value))
      candidate.values[knob].octaves = std::log2(std::max<double>(*number, 0.5));
  }
  candidate.log_estimate = std::min(safe_log(estimate_us) - safe_log(first_estimate_us_), kLargestLogEstimate);
  candidate.variance = covariance(candidate, candidate);
  while (candidate.loadings.size() < trials_.size()) condition_on_next_trial(candidate);
  candidates_.push_back(std::move(candidate));
  is_fitted_ = false;
  return candidates_.size() - 1;
}

void CostModel::expect(size_t candidate) {
  trials_.push_back({candidate, std::sqrt(candidates_[candidate].variance + kNoise * kNoise)});
  for (Candidate& other : candidates_) condition_on_next_trial(other);
}

void CostModel::observe(size_t candidate, std::optional<double> microseconds) {
  Trial& trial = *std::ranges::find(trials_, candidate, &Trial::candidate);
  trial.is_pending = false;
  trial.microseconds = microseconds;
  is_fitted_ = false;
}

void CostModel::refit() {
  double best = INFINITY;
  for (const Trial& trial : trials_) best = std::min(best, safe_log(trial.microseconds.value_or(INFINITY)));
  // Each result less what the earlier ones foretold, in deviations. A pending one is taken to be as foretold.
  std::vector<double> news;
  double observed = 0;
  for (const Trial& trial : trials_) {
    const Candidate& tried = candidates_[trial.candidate];
    const double loss = softened(trial.microseconds ? safe_log(*trial.microseconds) - best : kFailure);
    const double foretold = kTrust * tried.log_estimate + dot(news, tried.loadings);
    news.push_back(trial.is_pending ? 0 : (loss - foretold) / trial.deviation);
    observed += trial.is_pending ? 0 : 1;
  }
  for (Candidate& candidate : candidates_)
    candidate.mean = kTrust * candidate.log_estimate + dot(news, candidate.loadings);
  surprise_ = std::sqrt((dot(news, news) + kTrialsAsPrior) / (observed + kTrialsAsPrior));
  is_fitted_ = true;
}

std::vector<double> CostModel::hopes() {
  if (!is_fitted_) refit();
  std::vector<double> hopes;
  hopes.reserve(candidates_.size());
  for (const Candidate& candidate : candidates_) {
    hopes.push_back(candidate.mean - kLuck * surprise_ * std::sqrt(candidate.variance));
  }
  return hopes;
}

}  // namespace tilewright::tuner
