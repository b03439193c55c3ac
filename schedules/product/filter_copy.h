// Filters whose taps lie last in memory, copied into a matrix whose rows run along the channels.
#pragma once

#include "schedules/product/operand_sources.h"
#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

struct FilterCopy {
  TiledNest launch;
  ir::Expr read;  // Of the matrix, by the flat indices.
};

// An ordinary copy would fetch each sector of the filters once for each tap. Nothing where they lie otherwise, or are
// too few for that to matter.
std::optional<FilterCopy> copy_filters(planning::Program& program, const FlatOperand& operand);

}  // namespace tilewright::schedules
