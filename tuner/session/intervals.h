// Checks the chosen kernels over the sizes that they will serve, and lists each interval's variants.
#pragma once

#include "tuner/session/session.h"

namespace tilewright::tuner {

// On misaligned and strided tensors, and at small sizes where `box` has any. False where it is too slow even at those.
bool holds_without_preconditions(Session& session, Kernels& kernels, const Config& general, const Box& box);

// Chooses again for as long as a winner fails its checks. Throws where no kernel is left, or none can be checked.
std::vector<IntervalRow> tuned_intervals(Session& session);

}  // namespace tilewright::tuner
