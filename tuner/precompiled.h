// The jobs and candidates that `precompile` has left in a database, for a machine without the compiler.
#pragma once

#include <string>
#include <vector>

#include "tuner/job/job.h"
#include "tuner/search/candidates.h"

namespace tilewright::tuner {

// A job for each problem that has candidates, with default settings.
std::vector<Job> precompiled_jobs(const std::string& database);

// Offers the job's stored candidates, and can compile no others.
CandidateSource precompiled_source(const std::string& database, const Job& job);

}  // namespace tilewright::tuner
