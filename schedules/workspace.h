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

// For each launch, the bytes of the temporaries between their first use and their last.
std::vector<int64_t> live_bytes(const planning::Program& program, const std::vector<std::vector<int>>& uses,
                                const SizePoint& point);

}  // namespace tilewright::schedules
