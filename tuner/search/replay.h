// The search, run against recorded times: how it is judged and improved without a GPU.
#pragma once

#include "tuner/search/cover.h"
#include "tuner/search/search.h"

namespace tilewright::tuner {

struct Replay {
  size_t trials = 0;
  Config best;
  double best_us = 0;
};

// A configuration that `recorded` lacks counts as a failed trial.
inline Replay replay(const Candidates& candidates, const SizePoint& point, const Times& recorded) {
  Search search(candidates, point, 2, Effort::Normal);
  Replay result;
  for (std::vector<Config> round; !(round = search.propose(search.round_size())).empty();) {
    for (const Config& config : round) {
      search.report(config, recorded.contains(config) ? std::optional(recorded.at(config)) : std::nullopt);
    }
    result.trials += round.size();
  }
  for (const Config& leader : search.leaders(1)) result.best = leader;
  result.best_us = search.best_time();
  return result;
}

}  // namespace tilewright::tuner
