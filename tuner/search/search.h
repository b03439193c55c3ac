// Decides which candidates to time at one point, and when to stop. It runs nothing itself.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "tuner/search/candidates.h"
#include "tuner/search/cost_model.h"

namespace tilewright::tuner {

enum class Effort {
  Brief,  // Between points that were searched: their winners, and a few more.
  Normal,
  Exhaustive,
};

// Whether it is over depends on the reports alone, so one that is told of a finished search's trials adds none.
class Search {
 public:
  // Only configurations that match `restriction` are proposed.
  Search(const Candidates& candidates, SizePoint point, int level, Effort effort, Config restriction = {});

  // At most `count` new configurations; none once the search is over. `hints` won at nearby points.
  std::vector<Config> propose(size_t count, const std::vector<Config>& hints = {});

  // It need not have been proposed. No time stands for a failure.
  void report(const Config& config, std::optional<double> microseconds);

  // Fastest first.
  std::vector<Config> leaders(size_t count) const;

  double best_time() const { return passed_.empty() ? 0 : passed_.begin()->first; }

  // The most proposals that should await their reports at once.
  size_t window() const;

 private:
  struct Entry {
    Config config;
    bool is_proposed = false;
    bool has_neighbours = false;  // Among the entries.
  };

  bool uses_model() const { return level_ == 2 && effort_ != Effort::Exhaustive; }
  size_t enter(const Config& config);
  void enter_neighbours(size_t entry);
  // Of the leader's changes to the first listed candidate and the best changes to its other steps, if that is new.
  std::optional<Config> next_combination() const;
  void mark_proposed(size_t entry);
  bool is_over() const;
  std::optional<size_t> next_entry();

  const Candidates& candidates_;
  SizePoint point_;
  int level_;
  Effort effort_;
  Config restriction_;

  std::vector<Entry> entries_;  // Numbered as in the model: the listed candidates, then those met later.
  std::map<Config, size_t> numbers_;
  std::deque<size_t> owed_;  // Those that get a turn, whatever the model thinks.
  CostModel model_;
  size_t listed_;

  std::multimap<double, size_t> passed_;  // By time.
  size_t proposed_ = 0;
  size_t reported_ = 0;
  size_t reported_at_last_gain_ = 0;
  double time_at_last_gain_ = 0;
};

}  // namespace tilewright::tuner
