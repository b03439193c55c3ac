// `tune --ray`: hands the jobs to ray_tune.py, which is built into the program.
#pragma once

#include "tools/cli/commands.h"

namespace tilewright::cli {

tuner::RunResult tune_on_ray(const std::vector<tuner::Job>& jobs, const Arguments& arguments,
                             const tuner::RunOptions& options);

}  // namespace tilewright::cli
