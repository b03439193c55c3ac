// The state of one job while it is tuned, and the steps that work on it.
#pragma once

#include "tuner/search/cover.h"
#include "tuner/session/referee.h"

namespace tilewright::tuner {

// What a device's jobs share.
struct Workshop {
  const CandidateSource& source;
  Store& store;
  CompilePool& pool;
  Worker& worker;
  DeviceInfo device;
};

struct Session {
  Session(const Job& job, const Workshop& workshop);

  // Until `share` of the budget has gone, less the time that checking the winners will take.
  double seconds_left(double share) const;
  bool has_spent(double share) const { return seconds_left(share) <= 0; }

  bool allows(const Config& config) const;  // By the job's restrictions.

  // The times at a cell of the kernels that the job allows; those of any kernel, where none of these has one.
  Times standings(const Cell& cell);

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

std::vector<Cell> legal_cells(const Job& job);

// Searches every cell, as far as the budget allows. Afterwards, one at least has a kernel that passed, if any does.
// `meanwhile` is called once, while the first candidates compile.
void explore(Session& session, const std::function<void()>& meanwhile);

// Cuts the cells whose winners are expected to lose below their largest sizes. Returns the new cells' points.
std::vector<SizePoint> subdivide(Session& session);

// Times the finalists in turns and gives the whole box to few of them. Empty where no kernel has passed.
std::vector<Region> choose(Session& session);

// The kernels for sizes outside the job's range: a quick one, and one without preconditions.
std::vector<Config> fallback_configs(const Job& job, const Candidates& widest);

// Tunes the job and stores its dispatch table. Returns the tuning's id.
RowId tune(const Job& job, const Workshop& workshop);

}  // namespace tilewright::tuner
