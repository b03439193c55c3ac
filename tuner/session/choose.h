// From the search's times to regions of sizes, each with its kernel.
#pragma once

#include "tuner/search/cover.h"
#include "tuner/session/session.h"

namespace tilewright::tuner {

// Times the finalists in turns and gives the whole box to few of them. Empty where no kernel has passed.
std::vector<Region> choose(Session& session);

}  // namespace tilewright::tuner
