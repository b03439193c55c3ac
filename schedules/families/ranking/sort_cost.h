// Roughly how long a launch that sorts takes. Its time goes to integers and to dependent reads from the caches or from
// shared memory, which `TilingCost` does not count.
#pragma once

#include <vector>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

// Whether the nest works on a list of entries.
bool sorts(const planning::Program& program, const planning::Nest& nest);
double shared_bytes_of(const planning::Program& program, const planning::Nest& nest);

class SortCost {
 public:
  SortCost(const planning::Program& program, const planning::Nest& nest, const SizePoint& point);

  double microseconds(int threads) const;

 private:
  struct Effort {
    double elements;
    double instructions;  // For each.
    bool waits;           // For device memory.
  };

  Target target_;
  double rows_;
  double shared_bytes_;  // With none, each row is one thread.
  std::vector<Effort> phases_;
};

}  // namespace tilewright::schedules
