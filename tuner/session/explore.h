// Runs the searches of all cells side by side, so that the cores and the device stay busy and winners spread.
#pragma once

#include "tuner/session/session.h"

namespace tilewright::tuner {

// Searches every cell, as far as the budget allows. Afterwards, one at least has a kernel that passed, if any does.
// `meanwhile` is called once, while the first candidates compile.
void explore(Session& session, const std::function<void()>& meanwhile);

}  // namespace tilewright::tuner
