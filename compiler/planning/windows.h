// A reduction that walks part of an axis, as `sum[j < n[i]](z[i, start[i] + j])` does, becomes one along the axis
// itself, with masks. What it would read outside the axis is 0, and those terms are added apart.
#pragma once

#include <optional>
#include <set>

#include "compiler/planning/program.h"

namespace tilewright::planning {

struct Window {
  ir::Expr reduction;
  ir::Expr position;  // Its index plus an offset,
  ir::Expr length;    // on an axis this long.
};

// `loops` are those that `reduction` uses. The first is for where it may leave one of `lets`, or has an offset in it;
// the second for where each row would have keys of its own.
std::optional<Window> window_on_let(const Program& program, const ir::Expr& reduction,
                                    const std::vector<ir::Loop>& loops, const std::set<int>& lets);
std::optional<Window> window_on_keys(const Program& program, const ir::Expr& reduction,
                                     const std::vector<ir::Loop>& loops);

// The reduction of the terms within the axis.
ir::Expr inside_of(Program& program, const Window& window);
// The whole reduction, given the value of that one.
ir::Expr with_outside(const Program& program, const Window& window, const std::vector<ir::Loop>& loops,
                      ir::Expr inside);

}  // namespace tilewright::planning
