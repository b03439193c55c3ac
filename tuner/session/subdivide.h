// Adds cells where the estimates, scaled by the trials, expect a cell's winner to lose below its largest sizes.
#pragma once

#include "tuner/session/session.h"

namespace tilewright::tuner {

// Returns the new cells' points, each with the kernel that is expected to win there. It looks at no more cells once the
// share `end` of the budget has gone.
std::map<SizePoint, Config> subdivide(Session& session, double end);

}  // namespace tilewright::tuner
