// Recognises a reduction whose terms are the same for each element of an axis, and of which only one end moves.
#pragma once

#include <optional>

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

// Of the terms along `loop`, those before `edge`, or those from it on.
struct RunningSum {
  ir::Loop loop;
  ir::Expr term;  // It may still use the axis, as through a running maximum.
  ir::Expr edge;
  bool is_suffix = false;
  ir::Expr scale;  // Of a sum: factors of every term that vary with the axis.
};

// The end may be the reduction's bound, a comparison in a `where` or in a factor, or that of a tensor. The terms may be
// counted from either end. Where it can, `edge` grows with `along`.
std::optional<RunningSum> match_running_sum(const Program& program, const ir::Expr& reduction, const ir::Loop& along);

}  // namespace tilewright::planning
