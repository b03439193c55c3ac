// Independent nests with different rows, in one launch.
#pragma once

#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::planning {

// `host`, whose first rows also take one row of `guest` each. Both must reduce along their rows, and `guest` may store
// only a value for each row.
std::optional<Nest> with_sibling(const Program& program, Nest host, Nest guest);

}  // namespace tilewright::planning
