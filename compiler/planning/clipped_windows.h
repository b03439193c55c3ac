// A short window whose length varies with its place cannot be unrolled, nor share loads with its neighbours.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// Gives such windows their greatest length, and guards their terms: the boxes of an adaptive pooling, and windows that
// `min` and `max` clip to an image.
void unclip_windows(const Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
