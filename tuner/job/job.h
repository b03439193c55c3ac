// What to tune, and how.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/config.h"
#include "tuner/common/trial.h"
#include "tuner/input/subject.h"
#include "tuner/job/settings.h"
#include "tuner/search/grid.h"

namespace tilewright::tuner {

struct Job {
  Subject subject;
  Problem problem;
  std::string compiler;
  std::string inputs_digest;
  Settings settings;  // As they were typed.

  int level = 2;
  bool is_exhaustive = false;
  std::vector<Config> restrictions;  // Each is searched on its own; an empty one allows everything.
  std::optional<double> budget;      // Seconds.
  int max_kernels = 12;
  bool wants_fallback = true;
  bool wants_any_layout = true;
  double weight = 1;  // Its claim on a budget that jobs share.
  std::string note;   // For the log.

  Method method = Method::Graph;
  bool prefetch_const = false;
  std::optional<double> time_limit;
  bool requires_check = false;
  bool retries_failures = false;

  std::string title() const;
  bool is_piece() const;                    // Of a model. It needs no kernels for views, or for other sizes.
  bool allows(const Config& config) const;  // By its restrictions.
};

// The operator, its inputs, sizes and target, checked. The default target follows `devices`.
Job job_for_problem(const Settings& settings, const std::vector<int>& devices = {});

// The same for an operator that is already found.
Job job_for_problem(Subject subject, ir::Operator op, const Settings& settings, const std::vector<int>& devices = {});

// `job` with the `--in` items of `settings`, which must fit its sizes.
Job with_inputs(Job job, const Settings& settings);

// Logs what is legal at these sizes, but probably a mistake in the operator.
void warn_of_overruns(const Subject& subject, const Box& sizes);

// `job` under the remaining settings: one job for each timing method, the one to dispatch last.
std::vector<Job> with_settings(Job job, const Settings& settings);

// The cells of the job's grid whose points the operator allows. Throws UserError where there is none.
std::vector<Cell> legal_cells(const Job& job);

}  // namespace tilewright::tuner
