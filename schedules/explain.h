// A schedule's launches, with what keeps each from being faster.
#pragma once

#include "compiler/launch_summary.h"
#include "schedules/schedule.h"

namespace tilewright::schedules {

std::vector<LaunchSummary> explain(const Schedule& schedule, const SizePoint& point);

}  // namespace tilewright::schedules
