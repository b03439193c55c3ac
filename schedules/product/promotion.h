// Tensor cores sum 8-bit floats a short run of k at a time. Each run's sums are scaled and added to the f32 totals.
#pragma once

#include "schedules/product/product.h"

namespace tilewright::schedules {

class Promotion {
 public:
  // Each prepared operand is a read, or a read times its scale.
  explicit Promotion(const TiledProduct& work);

  // Of a run, along k.
  int length() const { return length_; }
  bool has_scales() const { return scales_[0].reads + scales_[1].reads > 0; }
  // Whether the scales on one side are the same for a whole tile, as those of blocks of 128 by 128 can be.
  bool is_uniform(const ProductTiling& tiling, int side) const;

  // What a multiplying thread needs beyond the totals.
  int registers(const ProductTiling& tiling) const;
  // What a warpgroup takes for one slice, beyond the time of its products.
  double cycles(const ProductTiling& tiling) const;

 private:
  struct Scales {
    int reads = 0;
    int64_t group = 0;  // Along their side; 0 where they do not change along it.
  };

  // The distinct values that a thread needs of one read, for one run.
  int values(const ProductTiling& tiling, int side) const;

  int length_;
  int products_;
  std::array<Scales, 2> scales_;
};

}  // namespace tilewright::schedules
