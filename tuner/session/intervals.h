// Checks the chosen kernels over the sizes that they will serve, and lists each interval's variants.
#pragma once

#include "tuner/session/session.h"

namespace tilewright::tuner {

// A brief check gives up on a kernel whose one call would take a fair part of the budget.
enum class Patience { Brief, Full };

// On misaligned and strided tensors, and at small sizes where `box` has any.
bool holds_without_preconditions(Session& session, Kernels& kernels, const Config& general, const Box& box,
                                 Patience patience = Patience::Brief);

// Whether each has a variant that needs no round sizes.
bool takes_every_size(Session& session, const std::vector<IntervalRow>& intervals);

// Chooses again for as long as a winner fails its checks. Throws where no kernel is left.
std::vector<IntervalRow> tuned_intervals(Session& session);

}  // namespace tilewright::tuner
