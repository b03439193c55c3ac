// How some kernels do at every cell: as measured, or else as the estimate carries over from the nearest trial.
#pragma once

#include <optional>

#include "tuner/search/candidates.h"
#include "tuner/search/cover.h"
#include "tuner/search/times.h"

namespace tilewright::tuner {

class Forecast {
 public:
  // For each cell, `times` has the search's trials, and `ratings` those kernels' times over the winner's.
  Forecast(const Candidates& candidates, const std::vector<Cell>& cells, std::vector<Config> kernels,
           const std::vector<Times>& times, const std::vector<Times>& ratings);

  const Candidates& candidates() const { return candidates_; }
  size_t cell_count() const { return points_.size(); }
  const SizePoint& point(size_t cell) const { return points_[cell]; }
  const std::vector<Config>& kernels() const { return kernels_; }
  double best_time(size_t cell) const { return best_times_[cell]; }
  bool is_known(size_t kernel, size_t cell) const { return known_[kernel][cell].has_value(); }

  // Returns the kernel's number.
  size_t add(const Config& config);

  // No time stands for a failure.
  void learn(size_t kernel, size_t cell, std::optional<double> microseconds);

  // What has not been measured is taken to be no better than the cell's winner, and then `doubt` times worse.
  Slowdowns slowdowns(double doubt) const;

  // For a kernel that has run nowhere: those of one like it, scaled by their estimates.
  std::vector<double> by_likeness(const Config& config, size_t kernel) const;

 private:
  std::vector<double> estimates_of(const Config& config) const;
  double carried_over(size_t kernel, size_t cell) const;

  const Candidates& candidates_;
  std::vector<SizePoint> points_;
  std::vector<Config> kernels_;
  std::vector<double> best_times_;
  std::vector<std::vector<size_t>> by_distance_;  // From each cell, all the cells.
  // By kernel, then by cell.
  std::vector<std::vector<double>> estimates_;
  std::vector<std::vector<std::optional<double>>> known_;
};

}  // namespace tilewright::tuner
