// Roughly how long a block's phases take where they work in shared memory, on integers: `TilingCost` counts neither.
#pragma once

#include <vector>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

double shared_bytes_of(const planning::Program& program, const planning::Nest& nest);

class BlockCost {
 public:
  BlockCost(const planning::Program& program, const planning::Nest& nest, const SizePoint& point);

  double microseconds(int threads) const;

 private:
  struct Effort {
    double elements;
    double instructions;  // For each.
    bool waits;           // For device memory.
  };

  Target target_;
  double blocks_;
  double shared_bytes_;
  std::vector<Effort> phases_;
};

}  // namespace tilewright::schedules
