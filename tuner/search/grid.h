// The points at which a range of sizes is timed.
#pragma once

#include <vector>

#include "tuner/common/box.h"

namespace tilewright::tuner {

// A tiled kernel's time rises in steps just past round sizes, so a round size speaks for those below it.
struct Cell {
  Box box;
  SizePoint point;         // The box's highest corner.
  bool is_anchor = false;  // Searched in earnest; the other cells mostly choose among the anchors' winners.
};

// Cells that tile `box`, in row-major order. Higher levels give more of them.
std::vector<Cell> grid_over(const Box& box, int level);

// The points of the nearest cells on either side of `point`, along each axis.
std::vector<SizePoint> adjacent_points(const std::vector<Cell>& cells, const SizePoint& point);

// The sum, over the sizes, of the octaves between two points.
double distance(const SizePoint& a, const SizePoint& b);

// Where to check a kernel that serves `box`: both ends and an odd size between, moved to the kernel's multiples.
std::vector<SizePoint> check_points(const Box& box, const std::vector<int64_t>& multiples);

// A point of `box` with small sizes that no tile divides, as far as the box allows.
SizePoint small_awkward_point(const Box& box);

}  // namespace tilewright::tuner
