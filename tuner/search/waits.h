// Finds the launches that are faster if they do not start early. Blocks that do start early crowd onto whichever
// multiprocessors have room, and stay there.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "compiler/waits.h"

namespace tilewright::tuner {

// Times the rivals in turns. It may leave any out.
using WaitContest = std::function<std::map<Waits, double>(const std::vector<Waits>&)>;

// A part of `launches`, in at most three contests. Empty unless it clearly gains.
Waits best_waits(const Waits& launches, const WaitContest& contest);

}  // namespace tilewright::tuner
