#include "tuner/search/regret.h"

#include <algorithm>

#include "tuner/search/grid.h"

namespace tilewright::tuner {
namespace {

constexpr size_t kOwnRivals = 4;
constexpr double kReachInOctaves = 1.5;  // Of another cell's winner.

}  // namespace

// The rivals are the cell's fastest kernels, the winners around it, and its winner's neighbours.
Regret::Regret(const SizePoint& timed, const Standings& standings, const Candidates& candidates)
    : candidates_(candidates),
      timed_(timed),
      winner_(winner_of(standings.at(timed))),
      winner_us_(best_of(standings.at(timed))) {
  std::multimap<double, const Standings::value_type*> by_distance;
  for (const auto& entry : standings) by_distance.emplace(distance(entry.first, timed), &entry);
  std::vector<Config> rivals = fastest(standings.at(timed), kOwnRivals);
  for (const auto& [octaves, entry] : by_distance) {
    if (octaves <= kReachInOctaves) rivals.push_back(winner_of(entry->second));
  }
  for (const Config& rival : rivals) {
    const auto has_run = [&](const auto& other) { return other.second->second.contains(rival); };
    const auto& [point, times] = *std::ranges::find_if(by_distance, has_run)->second;
    scales_[rival] = without_a_win(rival, times.at(rival) / candidates.estimate(rival, point));
  }
  for (const Config& near : candidates.neighbours(winner_, timed)) {
    scales_.emplace(near, without_a_win(near, scales_.at(winner_)));
  }
}

// No rival is taken to win where the cell was timed: only the steps below that count.
double Regret::without_a_win(const Config& rival, double scale) const {
  return std::max(scale, winner_us_ / candidates_.estimate(rival, timed_));
}

double Regret::at(const SizePoint& point) const {
  const double own = scales_.at(winner_) * candidates_.estimate(winner_, point);
  double best = own;
  for (const auto& [rival, scale] : scales_) best = std::min(best, scale * candidates_.estimate(rival, point));
  // Here the winner has other neighbours, with tiles that fit these sizes.
  for (const Config& near : candidates_.neighbours(winner_, point)) {
    if (scales_.contains(near)) continue;
    best = std::min(best, without_a_win(near, scales_.at(winner_)) * candidates_.estimate(near, point));
  }
  return best > 0 ? own / best : 1;
}

}  // namespace tilewright::tuner
