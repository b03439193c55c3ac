// Pointwise work whose last rows are better walked as one.
#pragma once

#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

struct RowJoin {
  enum class Reason {
    OddRows,      // They are too short or too odd for vectors, as in an image of three channels.
    OddGathers,   // Likewise, and a tensor is read out of order. A thread's rows share the work of finding its places.
    SharedTable,  // A large tensor spans them and is broadcast along the row before, so a thread's rows share its
                  // loads.
  };

  Reason reason;
  size_t count;
};

std::optional<RowJoin> rows_to_join(const planning::Program& program, const planning::Nest& nest);

// Vectors then run on across the ends of those rows. What is not walked in order is read by division.
planning::Nest with_rows_joined(planning::Program& program, planning::Nest nest, const RowJoin& join);

}  // namespace tilewright::schedules
