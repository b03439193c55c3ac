// The elements that one access touches in one round of a stencil's thread.
#pragma once

#include <optional>
#include <vector>

#include "compiler/planning/bounds.h"
#include "schedules/stencil/stencil.h"

namespace tilewright::schedules {

struct Footprint {
  // A position is `corner`, with each index at the start of its span, plus `offset`, with each counted from there.
  struct Axis {
    ir::Expr corner;
    ir::Expr offset;
    planning::Interval offsets;

    int length() const { return static_cast<int>(offsets.max - offsets.min + 1); }
  };

  // Aligned vectors, one after another along the last axis.
  struct Run {
    int first;  // An offset.
    int width;
    int count;
  };

  std::vector<Axis> axes;
  int alignment = 1;  // In elements: it divides the last corner and the length of a row.

  int lines() const;
  // They cover a line, with narrower vectors at its ends.
  std::vector<Run> runs() const;
};

// Nothing where the access is no box of constant size around a corner, or too large a one. `loops` are the rows and the
// reductions around it.
std::optional<Footprint> footprint_of(const planning::Program& program, const TiledStencil& work,
                                      const std::vector<ir::Loop>& loops, const ir::Expr& access);

// How many results along the last row are stored at once.
int store_width(const planning::Program& program, const TiledStencil& work);

}  // namespace tilewright::schedules
