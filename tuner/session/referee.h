// Runs one tuning's trials in the worker and records each. What an earlier run recorded is not run again.
#pragma once

#include <cmath>
#include <map>
#include <set>

#include "tuner/common/stopwatch.h"
#include "tuner/search/times.h"
#include "tuner/session/kernels.h"
#include "tuner/worker/worker.h"

namespace tilewright::tuner {

class Referee {
 public:
  Referee(const Job& job, RowId tuning, Store& store, Worker& worker, const CompilePool& pool);

  RowId point_id(const SizePoint& point);

  // Has the worker make the point's fixture, which it can do while kernels compile.
  void prepare(const SizePoint& point);

  // Whether `time` would answer at once.
  bool has_verdict(const Kernels& kernels, const Config& config, const SizePoint& point);

  // Checks and times a kernel; nothing where it fails. `rival_us` is the time to beat, or 0.
  std::optional<double> time(Kernels& kernels, const Config& config, const SizePoint& point, double rival_us);

  // The kernels that `time` has judged at the point, in any run, oldest first.
  std::vector<Config> history(const Kernels& kernels, const SizePoint& point);

  // What `time` has found at the point, in any run, for the kernels that have failed nowhere.
  Times standings(const Kernels& kernels, const SizePoint& point);

  // Times kernels in turns. With no turns to take, it gives a recorded contest or nothing.
  std::map<Config, Timing> contest(Kernels& kernels, const std::vector<Config>& configs, const SizePoint& point,
                                   int turns);

  // A call may take `most_seconds`, unless the job has a limit of its own.
  Outcome check(Kernels& kernels, const Config& config, const SizePoint& point, Layout layout,
                double most_seconds = INFINITY);

  bool is_disqualified(const Kernels& kernels, const Config& config) const;
  double seconds_per_fixture() const { return prepared_.empty() ? 0 : fixture_seconds_ / prepared_.size(); }
  const std::string& first_failure() const { return first_failure_; }
  std::string tally() const;

 private:
  struct Key {
    RowId point;
    RowId kernel;
    Phase phase;
    Layout layout = Layout::Dense;
    auto operator<=>(const Key&) const = default;
  };

  Request request_for(const SizePoint& point, Phase phase, double rival_us) const;
  const Outcome* recorded(const Kernels& kernels, const Config& config, Key key) const;
  std::vector<Outcome> run(Kernels& kernels, const std::vector<Config>& configs, Request request);
  bool counts(const Outcome& outcome, RowId point) const;
  void remember(const TrialRow& trial);
  void announce(const Config& config, const Request& request, const Outcome& outcome);

  const Job& job_;
  RowId tuning_;
  Store& store_;
  Worker& worker_;
  const CompilePool& pool_;

  std::map<SizePoint, RowId> point_ids_;
  std::map<Key, Outcome> outcomes_;                                       // The latest of each.
  std::map<RowId, std::map<int64_t, std::map<RowId, Timing>>> contests_;  // By point, time and kernel.
  std::map<RowId, std::vector<RowId>> searched_;                          // Each point's kernels, oldest first.
  std::set<RowId> disqualified_;
  std::set<RowId> points_with_checked_kernels_;

  std::set<SizePoint> prepared_;
  double fixture_seconds_ = 0;
  std::map<Status, int> counts_;
  std::set<std::string> disturbances_;
  std::string first_failure_;
};

}  // namespace tilewright::tuner
