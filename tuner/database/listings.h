// The questions that `tilewright db` answers. An empty `name` stands for every operator.
#pragma once

#include <vector>

#include "tuner/database/table.h"

namespace tilewright::tuner {

// Each tuning, and each problem that is compiled but not yet measured.
Table list_tunings(const sqlite::Connection& database, const std::string& name);

// A row for each dispatch interval in force.
Table list_winners(const sqlite::Connection& database, const std::string& name);
Table list_winners_of(const sqlite::Connection& database, const std::vector<int64_t>& tunings);

// Each winner and its runners-up, where they were last timed in turns. An empty `shape` stands for every interval.
Table explain_winners(const sqlite::Connection& database, const std::string& name, const std::string& shape);

// Timed trials, fastest first at each point, then failures of every kind.
Table list_trials(const sqlite::Connection& database, const std::string& name);

// Logs a warning where winners come from another version of the compiler.
void warn_if_stale(const sqlite::Connection& database, const std::string& name);

}  // namespace tilewright::tuner
