// Tunes a list of jobs on this machine's devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/database/store.h"
#include "tuner/job/job.h"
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

// Prints the winners, then throws the failure, if there was one.
void conclude(const RunResult& result, const std::string& database, const std::string& format);

}  // namespace tilewright::tuner
