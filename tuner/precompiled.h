// Compiling on one machine and measuring on another, with the database between them.
#pragma once

#include <string>
#include <vector>

#include "tuner/run_jobs.h"
#include "tuner/shard.h"

namespace tilewright::tuner {

// Compiles the `limit` most promising candidates of each anchor point, and the variants that every table needs.
void precompile(const Job& job, const CandidateSource& source, size_t limit, const RunOptions& options,
                const Shard& shard = {});

// A job for each problem that has such candidates, with default settings.
std::vector<Job> precompiled_jobs(const std::string& database);

// Offers the job's stored candidates, and can compile no others.
CandidateSource precompiled_source(const std::string& database, const Job& job);

}  // namespace tilewright::tuner
