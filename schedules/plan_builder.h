// From scheduled launches to a plan and its code.
#pragma once

#include "schedules/families/launch.h"
#include "schedules/space.h"

namespace tilewright::schedules {

Compiled compile(const planning::Program& program, const Launches& launches);
// Any stage after the IR.
std::string emit(const planning::Program& program, const Launches& launches, Stage stage);

}  // namespace tilewright::schedules
