// Adds cells where the estimates, scaled by the trials, expect a cell's winner to lose below its largest sizes.
#pragma once

#include "tuner/session/session.h"

namespace tilewright::tuner {

// Returns the new cells' points.
std::vector<SizePoint> subdivide(Session& session);

}  // namespace tilewright::tuner
