// Tunes a list of jobs on this machine's devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/database/holdings.h"
#include "tuner/database/store.h"
#include "tuner/job/job.h"
#include "tuner/report/explanation.h"
#include "tuner/search/candidates.h"

namespace tilewright::tuner {

struct RunOptions {
  std::string database;
  std::vector<int> devices;      // GPU ordinals; empty for all.
  int compile_threads = 0;       // 0 for one on each core.
  std::optional<double> budget;  // For all jobs together, in seconds.
};

struct RunResult {
  std::vector<RowId> tunings;
  std::exception_ptr failure;  // The first. A job's failure does not stop the others.
};

// Each GPU has a worker and takes whole jobs, so a job's finalists always meet on one card.
RunResult run_jobs(const std::vector<Job>& jobs, const std::function<CandidateSource(const Job&)>& sources,
                   const RunOptions& options);

// The operators of the jobs, and those that the database serves before they run.
Holdings holdings_before(const std::vector<Job>& jobs, const std::string& database);

// Prints the winners, with their share of the roofline and what they have made stale. Then throws any failure.
void conclude(const RunResult& result, const Holdings& before, const std::string& database, const std::string& format,
              const Explainer& explainer = {});

}  // namespace tilewright::tuner
