// How the axes of a view lie on those of the tensor that owns its memory.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

struct AxisRange {
  size_t first = 0;
  size_t last = 0;  // Included.
};

// Neighbouring axes of a view that hold the same elements as neighbouring axes of its owner.
struct AxisGroup {
  AxisRange view;
  AxisRange owner;

  bool merges() const { return owner.first < owner.last; }
};

// The smallest groups, outermost first. A tensor that is no view has one for each axis.
std::vector<AxisGroup> axis_groups(const Program& program, int tensor);

// Where the last axis of a strided tensor runs through several of its owner's rows, their length in units. Else null.
ir::Expr merged_row_length(const Program& program, int tensor);

}  // namespace tilewright::planning
