// Decides by timing which of a winner's launches wait for the one before.
#pragma once

#include "tuner/session/session.h"

namespace tilewright::tuner {

// `winner` itself where the job has ranges, since the answer holds for one grid alone.
Config paced(Session& session, const Config& winner);

}  // namespace tilewright::tuner
