// A TOML file that lists a model's operators and shapes. docs/tuning.md gives its form.
#pragma once

#include <string>
#include <vector>

#include "tuner/job/job.h"

namespace tilewright::tuner {

// Every job of the file, checked. `overrides` win over what the file says. Throws UserError with the file and line.
std::vector<Job> read_job_file(const std::string& path, const Settings& overrides,
                               const std::vector<int>& devices = {});

}  // namespace tilewright::tuner
