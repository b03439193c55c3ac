// The state of one job while it is tuned.
#pragma once

#include "tuner/session/referee.h"

namespace tilewright::tuner {

// What a device's jobs share.
struct Workshop {
  const CandidateSource& source;
  Store& store;
  CompilePool& pool;
  Worker& worker;
  DeviceModel device;
};

struct Session {
  Session(const Job& job, const Workshop& workshop);

  // Until `share` of the budget has gone, less the time that checking the winners will take.
  double seconds_left(double share) const;
  bool has_spent(double share) const { return seconds_left(share) <= 0; }

  // Whether a few kernels must serve many cells. Finding such all-rounders takes a third of the budget.
  bool needs_a_team() const { return job.max_kernels < kManyKernels; }
  static constexpr int kManyKernels = 24;

  // How long one call of a kernel that is no winner may be expected to take, for it to be checked.
  double seconds_for_an_extra() const;
  bool is_affordable(const Kernels& of, const Config& config, const SizePoint& point) const;
  // Whether a check with this outcome lets a kernel be stored.
  bool accepts(const Outcome& outcome) const {
    return job.requires_check ? outcome.status == Status::Ok : outcome.passed();
  }

  // The times at a cell of the kernels that the job allows; those of any kernel, where none of these has one.
  Times standings(const Cell& cell);

  // Has the siblings for views compiled, and lists them. A model's pieces need none.
  std::vector<Config> request_siblings(const Config& config);

  void log_progress(std::string_view step);

  const Job& job;
  const Workshop& workshop;
  Stopwatch clock;
  Kernels kernels;
  RowId tuning;
  Config general;  // The variant without preconditions.
  Referee referee;
  std::vector<Cell> grid;
  std::vector<Cell> cells;                // Those of the grid whose points the operator allows.
  std::set<SizePoint> visited;            // Where the search has run trials.
  std::map<SizePoint, Times> best_times;  // From contests, where there were any.
  double next_log = 0;
};

}  // namespace tilewright::tuner
