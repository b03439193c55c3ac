// Places temporaries in the workspace. Two that no launch needs at once share memory.
#pragma once

#include <map>

#include "compiler/planning/program.h"

namespace tilewright::schedules {

struct Workspace {
  std::map<int, plan::Formula> offsets;  // By tensor.
  plan::Formula bytes;
};

// `uses` has, for each launch in order, the temporaries that it touches.
Workspace lay_out_workspace(const planning::Program& program, const std::vector<std::vector<int>>& uses);

}  // namespace tilewright::schedules
