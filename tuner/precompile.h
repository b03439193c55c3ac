// Compiles into a database what another machine will measure.
#pragma once

#include "tuner/job/shard.h"
#include "tuner/run_jobs.h"

namespace tilewright::tuner {

// Compiles the `limit` most promising candidates of each anchor point, and the variants that every table needs.
void precompile(const Job& job, const CandidateSource& source, size_t limit, const RunOptions& options,
                const Shard& shard = {});

}  // namespace tilewright::tuner
