// A `for` in which each element, in its turn, adds a multiple of itself to one other element of its row.
#pragma once

#include "compiler/planning/steps.h"
#include "schedules/families/family.h"

namespace tilewright::schedules {

void add_relay(const planning::Program& program, const planning::LoopStep& step, Families& families);

}  // namespace tilewright::schedules
