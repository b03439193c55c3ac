// From times at the cells of a grid to a dispatch table with few kernels.
#pragma once

#include <map>
#include <vector>

#include "tuner/search/grid.h"

namespace tilewright::tuner {

// Median microseconds.
using Times = std::map<Config, double>;

// At most `count`, fastest first.
std::vector<Config> fastest(const Times& times, size_t count);

// For one cell: each kernel's time over the best time there.
using Slowdowns = std::map<Config, double>;

// A kernel for each cell, within `tolerance` of the cell's best, from as few as a greedy choice finds.
std::vector<Config> cover(const std::vector<Slowdowns>& cells, double tolerance);

// Adds and exchanges kernels, up to `max_kernels`, while that lessens the cells' losses. Large losses count for most.
std::vector<Config> improve_cover(const std::vector<Slowdowns>& cells, const std::vector<Config>& choices,
                                  size_t max_kernels);

struct Region {
  Box box;
  Config config;
};

// Joins regions of one kernel wherever together they make a box. The result ascends.
std::vector<Region> join_regions(std::vector<Region> regions);

}  // namespace tilewright::tuner
