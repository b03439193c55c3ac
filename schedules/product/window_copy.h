// Operands that are overlapping windows on a tensor, as `x[i + u]` is, and their copies, which hold each element once.
#pragma once

#include <optional>

#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

// An operand with the loops of its side of the product, and those of the sum.
struct LoopedOperand {
  ir::Expr value;
  std::vector<ir::Loop> side;
  std::vector<ir::Loop> depth;
};

// Whether a matrix of the operand would hold the same element of a tensor many times.
bool has_windows(const planning::Program& program, const LoopedOperand& operand);

struct WindowCopy {
  TiledNest launch;
  ir::Expr read;     // Stands for the operand.
  ir::Loop channel;  // It runs along the copy's last axis. Past its end, the copy gives zeros up to the padding.
  int padding;
};

// Copies the operand to [image, pixels…, channels], with the channels padded to runs that can be loaded at once. Groups
// of channels are padded to `group_padding` at least. Nothing where the windows are irregular or have no channels.
std::optional<WindowCopy> copy_windows(planning::Program& program, const LoopedOperand& operand,
                                       const std::vector<ir::Loop>& rows, ElementType type, int group_padding);

}  // namespace tilewright::schedules
