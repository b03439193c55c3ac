// The search, run against recorded times: how it is judged and improved without a GPU.
#pragma once

#include "tuner/search/search.h"
#include "tuner/search/times.h"

namespace tilewright::tuner {

struct Replay {
  size_t trials = 0;
  Config best;
  double best_us = 0;
};

// A configuration that `recorded` lacks counts as a failed trial. Each result comes as late as it does with 16
// compilers.
inline Replay replay(const Candidates& candidates, const SizePoint& point, const Times& recorded) {
  constexpr size_t kUnderWay = 20;
  Search search(candidates, point, 2, Effort::Normal);
  Replay result;
  for (std::deque<Config> queue;; queue.pop_front()) {
    std::ranges::move(search.propose(std::min(kUnderWay, search.window()) - queue.size()), std::back_inserter(queue));
    if (queue.empty()) break;
    const auto found = recorded.find(queue.front());
    search.report(queue.front(), found == recorded.end() ? std::nullopt : std::optional(found->second));
    ++result.trials;
  }
  for (const Config& leader : search.leaders(1)) result.best = leader;
  result.best_us = search.best_time();
  return result;
}

}  // namespace tilewright::tuner
