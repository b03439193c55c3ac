// From times at the cells of a grid to a dispatch table with few kernels.
#pragma once

#include <vector>

#include "compiler/config.h"
#include "tuner/search/grid.h"

namespace tilewright::tuner {

// For each kernel and each cell: its time over the best time there.
using Slowdowns = std::vector<std::vector<double>>;

// At most `most` kernels that leave the cells with small losses. Large losses count for most, and 1% for nothing.
std::vector<size_t> cover(const Slowdowns& slowdowns, size_t most);

// The places that a newcomer could take in a team: a member's, or an empty one.
class Vacancies {
 public:
  Vacancies(const Slowdowns& slowdowns, const std::vector<size_t>& team, size_t most);

  struct Offer {
    size_t place = 0;
    double loss = 0;  // Of the whole team, then.
  };
  Offer best_for(const std::vector<double>& newcomer) const;
  double present_loss() const { return present_loss_; }

 private:
  size_t team_size_;
  double present_loss_;
  std::vector<std::vector<double>> others_;  // For each place and cell, the least loss of the other members.
};

// For each cell, one of the kernels of `team`.
std::vector<size_t> share_out(const Slowdowns& slowdowns, const std::vector<size_t>& team);

struct Region {
  Box box;
  Config config;
};

// Joins regions of one kernel wherever together they make a box. The result ascends.
std::vector<Region> join_regions(std::vector<Region> regions);

}  // namespace tilewright::tuner
