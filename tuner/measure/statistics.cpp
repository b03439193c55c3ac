#include "tuner/measure/statistics.h"

#include <algorithm>
#include <cmath>

namespace tilewright::tuner {
namespace {

// Disturbances only ever add time, so a loser is judged by its fastest sample.
constexpr double kClearLoss = 1.15;
constexpr double kNarrowLoss = 1.04;
// Roughly the standard error of the median, as a share of it.
constexpr double kSteady = 0.003;
// Shares of the median: a tail that any kernel may have, and the most that a longer one counts for.
constexpr double kUsualTail = 0.02;
constexpr double kLargestPenalty = 0.03;

double percentile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - static_cast<double>(below));
}

}  // namespace

Timing summarise(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  return {percentile(samples, 0.2), percentile(samples, 0.5), percentile(samples, 0.8),
          static_cast<int>(samples.size())};
}

double dependable_time(const Timing& timing) {
  const double tail = (timing.p80 - timing.p50) - (timing.p50 - timing.p20);
  return timing.p50 + std::clamp(tail - kUsualTail * timing.p50, 0.0, kLargestPenalty * timing.p50);
}

bool StoppingRule::is_met(const std::vector<double>& samples, double seconds_spent) const {
  if (samples.empty()) return false;
  const Timing timing = summarise(samples);
  const double loss = rival_us > 0 ? std::ranges::min(samples) / rival_us : 0;
  if (timing.samples >= max_samples || seconds_spent >= max_seconds) return true;
  if (timing.samples >= 2 && loss > kClearLoss) return true;
  if (timing.samples < min_samples) return false;
  return loss > kNarrowLoss || timing.p80 - timing.p20 <= kSteady * timing.p50 * std::sqrt(timing.samples);
}

}  // namespace tilewright::tuner
