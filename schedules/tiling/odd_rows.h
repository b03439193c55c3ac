// Pointwise work on rows that are too short or too odd for vectors, as in an image of three channels.
#pragma once

#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

// The nest with its last rows as one, so that vectors run on across their ends. What is broadcast along some of them is
// read by division. Nothing where the rows suit vectors already, or a large tensor is not walked in order.
std::optional<planning::Nest> with_odd_rows_joined(planning::Program& program, planning::Nest nest);

}  // namespace tilewright::schedules
