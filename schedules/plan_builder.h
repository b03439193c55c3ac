// From scheduled launches to a plan and its code.
#pragma once

#include "schedules/families/launch.h"
#include "schedules/space.h"

namespace tilewright::schedules {

Compiled compile(const planning::Program& program, const Launches& launches,
                 std::vector<lowering::LoweredKernel>* kernels);
// For each launch, the bytes of the temporaries that it uses, or that an earlier launch has left for a later one.
std::vector<int64_t> workspace_held(const planning::Program& program, const Launches& launches, const SizePoint& point);
// Any stage after the IR.
std::string emit(const planning::Program& program, const Launches& launches, Stage stage);

}  // namespace tilewright::schedules
