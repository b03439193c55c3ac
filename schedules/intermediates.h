// Which of the source's `let`s a plan keeps in its workspace, so that the tuner can judge each step by itself.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::schedules {

// Whether `tensor`, once its last launch has used it, holds all of a `let` as the source defines it. So a pass that
// stores a `let` in part, or in another form, must store it in a new temporary.
bool holds_its_source_value(const planning::Program& program, int tensor);

}  // namespace tilewright::schedules
