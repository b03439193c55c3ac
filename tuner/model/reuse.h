// Finds the pieces that an earlier run, or another model, has tuned.
#pragma once

#include <functional>
#include <string>

#include "runtime/store/sqlite.h"
#include "tuner/job/job.h"

namespace tilewright::tuner {

using DeviceFilter = std::function<bool(const std::string& model)>;

// Whether this compiler's winners are in force for all of the job's sizes, on such a device.
// How long they were searched for, and on what data, does not matter.
bool has_winners(const sqlite::Connection& database, const Job& job, const DeviceFilter& takes_device);

bool has_kernel_for_any_layout(const sqlite::Connection& database, const Job& job);

}  // namespace tilewright::tuner
