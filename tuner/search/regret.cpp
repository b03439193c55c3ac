#include "tuner/search/regret.h"

#include <algorithm>
#include <cmath>

#include "tuner/search/grid.h"

namespace tilewright::tuner {
namespace {

constexpr size_t kOwnRivals = 4;
constexpr size_t kListedRivals = 48;
constexpr double kReachInOctaves = 1.5;  // Of another cell's winner.

}  // namespace

// The rivals are the cell's fastest kernels, the winners around it, its winner's neighbours, and the most promising
// of the cells below, whose tiles may fit further up too.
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
  std::vector<Config> untried = candidates.neighbours(winner_, timed);
  std::vector<Cell> cells;
  for (const auto& [point, times] : standings) cells.push_back({{}, point});
  for (const SizePoint& other : adjacent_points(cells, timed)) {
    if (other > timed) continue;
    const std::vector<Config> listed = candidates.ranked(2, other);
    std::copy_n(listed.begin(), std::min(listed.size(), kListedRivals), std::back_inserter(untried));
  }
  for (const Config& rival : untried) scales_.emplace(rival, without_a_win(rival, scales_.at(winner_)));
}

// No rival is taken to win where the cell was timed: only the steps below that count.
double Regret::without_a_win(const Config& rival, double scale) const {
  return std::max(scale, winner_us_ / candidates_.estimate(rival, timed_));
}

std::pair<double, Config> Regret::fastest_at(const SizePoint& point) const {
  std::pair<double, Config> best = {INFINITY, winner_};
  const auto consider = [&](const Config& rival, double scale) {
    if (const double time = scale * candidates_.estimate(rival, point); time < best.first) best = {time, rival};
  };
  for (const auto& [rival, scale] : scales_) consider(rival, scale);
  // Here the winner has other neighbours, with tiles that fit these sizes.
  for (const Config& near : candidates_.neighbours(winner_, point)) {
    if (!scales_.contains(near)) consider(near, without_a_win(near, scales_.at(winner_)));
  }
  return best;
}

double Regret::at(const SizePoint& point) const {
  const double best = fastest_at(point).first;
  return best > 0 ? scales_.at(winner_) * candidates_.estimate(winner_, point) / best : 1;
}

}  // namespace tilewright::tuner
