// Decides which candidates to time at one point, and when to stop. It runs nothing itself.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tuner/search/candidates.h"
#include "tuner/search/cost_model.h"

namespace tilewright::tuner {

enum class Effort {
  Brief,  // Between points that were searched: their winners, and a few more.
  Normal,
  Exhaustive,
};

// The same reports lead to the same proposals, so a rerun retraces the recorded trials and goes on from their end.
class Search {
 public:
  // Only configurations that match `restriction` are proposed.
  Search(const Candidates& candidates, SizePoint point, int level, Effort effort, Config restriction = {});

  // At most `count` new configurations; none once the search is over. `hints` won at nearby points.
  std::vector<Config> propose(size_t count, const std::vector<Config>& hints = {});

  // No time stands for a failure.
  void report(const Config& config, std::optional<double> microseconds);

  // Fastest first.
  std::vector<Config> leaders(size_t count) const;

  double best_time() const { return observations_.empty() ? 0 : observations_[0].measured_us; }

  // The most to propose before hearing of the results.
  size_t round_size() const;

 private:
  double estimate(const Config& config);
  std::vector<Config> untried(std::vector<Config> configs) const;
  std::vector<Config> untried_near(const Config& config);
  std::vector<Config> by_prediction(const CostModel& model, std::vector<Config> configs);
  std::vector<Config> with_unseen_settings();
  bool is_over();

  const Candidates& candidates_;
  SizePoint point_;
  int level_;
  Effort effort_;
  Config restriction_;
  std::vector<Config> listed_;
  size_t patience_;  // Trials without a gain before the search may stop.

  std::map<Config, double> estimates_;
  std::map<Config, std::vector<Config>> neighbours_;
  std::set<Config> proposed_;
  std::vector<CostModel::Observation> observations_;  // Fastest first.
  double time_at_last_gain_ = 0;
  size_t trials_since_gain_ = 0;
};

}  // namespace tilewright::tuner
