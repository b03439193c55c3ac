// What `explain`, `tune` and the report say about a kernel's launches and its speed.
#pragma once

#include <functional>

#include "compiler/launch_summary.h"
#include "tuner/database/table.h"
#include "tuner/database/winners.h"

namespace tilewright::tuner {

// The compiler's part. Empty in a program that has none.
using Explainer = std::function<std::vector<LaunchSummary>(const Problem&, const Config&, const SizePoint&)>;

Table launch_table(const std::vector<LaunchSummary>& launches);

// Where it was timed. Nothing where there is no text or compiler, or this version no longer takes its configuration.
std::vector<LaunchSummary> launches_of(const Winner& winner, const Explainer& explainer);

// Of those that take over 20 us and reach under a fifth of the roofline, the one that takes longest. Else null.
const Winner* most_disappointing(const std::vector<Winner>& winners);

// One sentence, with its time and its share.
std::string describe_slowness(const Winner& winner);

// Logs each tuning's share of the roofline, as a warning with advice where it disappoints.
void log_rooflines(const sqlite::Connection& database, const std::vector<int64_t>& tunings, const Explainer& explainer);

}  // namespace tilewright::tuner
