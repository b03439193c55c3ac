// The report's plots, each about one problem on one device.
#pragma once

#include <vector>

#include "runtime/store/sqlite.h"
#include "tuner/report/plot.h"

namespace tilewright::tuner {

// Those for `tuning`. Where the problem was also timed by other methods, their times join in.
std::vector<Plot> charts_for(const sqlite::Connection& database, int64_t tuning);

}  // namespace tilewright::tuner
