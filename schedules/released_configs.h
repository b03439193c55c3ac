// A configuration that a release accepted is accepted for good, though the operator may now have other steps or knobs.
#pragma once

#include "schedules/schedule.h"

namespace tilewright::schedules {

// For knobs that `layout` refuses. False where they can only be a mistake.
bool may_be_released(const Layout& layout, const Knobs& wanted);

}  // namespace tilewright::schedules
