// One job from start to finish: search, choose, check the winners over their intervals, store the table.
#pragma once

#include "tuner/session/session.h"

namespace tilewright::tuner {

// Returns the tuning's id.
RowId tune(const Job& job, const Workshop& workshop);

}  // namespace tilewright::tuner
