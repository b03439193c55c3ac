// The registers and the time of a product of wide floats whose operands both pass through registers.
#pragma once

#include "schedules/product/operands.h"

namespace tilewright::schedules {

class WideModel {
 public:
  WideModel(const planning::Program& program, const TiledProduct& work);

  // Beside the sums.
  int registers(const ProductTiling& tiling) const;
  // That a multiprocessor spends on one block's slice, with so many blocks at once.
  double cycles(const ProductTiling& tiling, double together) const;

 private:
  tensorize::ThreadTile thread_tile(const ProductTiling& tiling) const;

  bool is_hopper_;
  bool uses_fma_;
  bool is_f64_;
  int products_;
  std::array<int, 2> operands_{};
  std::array<bool, 2> is_depth_major_{};
};

}  // namespace tilewright::schedules
