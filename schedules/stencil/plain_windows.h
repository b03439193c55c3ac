// Brings a nest's reductions into the form that a stencil takes.
#pragma once

#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

// The nest with each reduction as direct nest of loops around one term: flattened loops are parted again, and the
// guards of a sum move onto the factor that they bound. Nothing where a reduction or the nest has another form.
std::optional<planning::Nest> with_plain_windows(planning::Program& program, planning::Nest nest);

}  // namespace tilewright::schedules
