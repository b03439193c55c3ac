#include "tuner/search/waits.h"

#include <algorithm>

namespace tilewright::tuner {
namespace {

constexpr double kClearGain = 0.985;
constexpr double kLeastOverlapUs = 0.3;  // What an early start gains where it does no harm.
constexpr size_t kMostTriedAlone = 16;

Waits winner_among(const std::map<Waits, double>& times) {
  if (!times.contains({})) return {};
  const auto best = std::ranges::min_element(times, {}, [](const auto& entry) { return entry.second; });
  return best->second < kClearGain * times.at({}) ? best->first : Waits();
}

}  // namespace

Waits best_waits(const Waits& launches, const WaitContest& contest) {
  if (launches.empty()) return {};
  const auto whole = contest({{}, launches});
  if (whole.size() < 2 || launches.size() == 1 || launches.size() > kMostTriedAlone) return winner_among(whole);
  const double forgone = kLeastOverlapUs * static_cast<double>(launches.size() - 1);
  if (whole.at(launches) - forgone >= kClearGain * whole.at({})) return {};

  std::vector<Waits> rivals = {{}, launches};
  for (const int launch : launches) rivals.push_back({launch});
  const auto alone = contest(rivals);
  if (alone.empty()) return winner_among(whole);
  const Waits best = winner_among(alone);
  Waits helpful;
  for (const auto& [waits, time] : alone) {
    if (!best.empty() && waits.size() == 1 && time < kClearGain * alone.at({})) helpful.insert(*waits.begin());
  }
  if (helpful.empty() || alone.contains(helpful)) return best;
  const auto last = contest({{}, best, helpful});
  return last.empty() ? best : winner_among(last);
}

}  // namespace tilewright::tuner
