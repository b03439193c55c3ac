// Operands that are overlapping windows on a tensor, as `x[i + u]` is, and their copies, which hold each element once.
#pragma once

#include <array>
#include <optional>

#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

// An operand with the loops of its side of the product, and those of the sum.
struct LoopedOperand {
  ir::Expr value;
  std::vector<ir::Loop> side;
  std::vector<ir::Loop> depth;
};

// A loop of the side and one of the sum that meet as `steps[0] * loops[0] + steps[1] * loops[1]`.
struct WindowAxis {
  std::array<ir::Loop, 2> loops;
  std::array<int64_t, 2> steps;  // Without a common factor; the first is positive.

  bool has(const ir::Loop& loop) const { return loop.index == loops[0].index || loop.index == loops[1].index; }
  bool is_used_by(const ir::Expr& expr) const { return !ir::loops_used(expr, {loops[0], loops[1]}).empty(); }
};

std::vector<WindowAxis> overlapping_axes(const planning::Program& program, const LoopedOperand& operand);

// The places outnumber the taps. In the gradient of the weights, it is the places that are summed.
bool sums_places(const planning::Program& program, const std::vector<WindowAxis>& windows);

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
