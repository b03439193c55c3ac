// Pointwise work on rows that are too short or too odd for vectors, as in an image of three channels or a padded one.
#pragma once

#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

struct RowJoin {
  size_t count;  // Of the last rows.
  bool gathers;  // A tensor is read out of order, and a thread's rows share the work of finding its places.
};

// Nothing where the rows suit vectors already, or a large tensor is read across them.
std::optional<RowJoin> rows_to_join(const planning::Program& program, const planning::Nest& nest);

// Vectors then run on across the ends of those rows. What is not walked in order is read by division.
planning::Nest with_rows_joined(planning::Program& program, planning::Nest nest, const RowJoin& join);

}  // namespace tilewright::schedules
