// What a cell's winner is expected to lose below the cell's point, by the estimates, scaled by the trials.
#pragma once

#include <map>

#include "tuner/search/candidates.h"
#include "tuner/search/times.h"

namespace tilewright::tuner {

// The times at each point that has any.
using Standings = std::map<SizePoint, Times>;

class Regret {
 public:
  Regret(const SizePoint& timed, const Standings& standings, const Candidates& candidates);

  // The winner's time over the best rival's; at least 1.
  double at(const SizePoint& point) const;
  // That rival, or else the winner.
  Config best_at(const SizePoint& point) const { return fastest_at(point).second; }

 private:
  std::pair<double, Config> fastest_at(const SizePoint& point) const;
  double without_a_win(const Config& rival, double scale) const;

  const Candidates& candidates_;
  SizePoint timed_;
  Config winner_;
  double winner_us_;
  std::map<Config, double> scales_;  // Each rival's time over its estimate.
};

}  // namespace tilewright::tuner
