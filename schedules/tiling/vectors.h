// How wide the vectors of a nest may be, along each of its loops.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "schedules/tiling/tiling.h"

namespace tilewright::schedules {

class Vectors {
 public:
  // Both must outlive it.
  Vectors(const planning::Program& program, const planning::Nest& nest);

  // The widest vector worth using along an index, 1 where nothing is contiguous along it.
  int widest(int index) const;
  // What the sizes must be multiples of, for the tiling's vectors to be aligned.
  std::vector<int64_t> size_multiples_for(const Tiling& tiling) const;

 private:
  const planning::Program& program_;
  const planning::Nest& nest_;
  std::set<int> bounding_;
  std::map<int, std::vector<ir::Expr>> contiguous_;  // Accesses, by the index that they run along.
};

}  // namespace tilewright::schedules
