// Which tilings of a sweep are legal, and roughly how long each takes.
#pragma once

#include "schedules/sweep/sweep.h"

namespace tilewright::schedules {

class SweepModel {
 public:
  SweepModel(const planning::Program& program, const TiledSweep& work);

  const char* objection(const SweepTiling& tiling) const;
  // The part of that which concerns one block's tiles and rings.
  const char* objection_to_shape(const SweepTiling& tiling) const;
  std::function<double(const SweepTiling&)> cost_at(const SizePoint& point) const;

  // Of each multiplying thread, with some to spare where there are more.
  int registers(const SweepTiling& tiling) const;
  int staging_bytes(const SweepTiling& tiling) const;  // Of each warp.
  int row_stages(const SweepTiling& tiling) const;
  // Whether the later rows have more keys. They then go first, so that the short tasks fill the gaps at the end.
  bool grows_with_rows() const { return slant_ > 0; }
  bool is_slanted() const { return keys_vary_; }

 private:
  struct Work;

  bool is_hopper() const { return program_.target.capability >= 90; }
  int least_registers(const SweepTiling& tiling) const;
  int shared_bytes(const SweepTiling& tiling, int row_stages) const;
  int resident_blocks(const SweepTiling& tiling) const;
  std::shared_ptr<Work> work_at(const SizePoint& point) const;
  // With so many blocks `together` on a multiprocessor.
  double cycles_of_slice(const SweepTiling& tiling, double together) const;
  // In microseconds.
  double fetching_a_slice(const SweepTiling& tiling, double together) const;
  double moving_all(const SweepTiling& tiling, const Work& work, double waves_in_band) const;

  const planning::Program& program_;
  const TiledSweep& work_;
  double most_rows_;
  double most_keys_;
  double most_batches_;
  double fewest_tasks_;
  int scores_ = 0;
  int wide_totals_ = 0;
  int row_totals_ = 0;
  int held_depth_ = 0;  // Each of these is summed over the products.
  int64_t streamed_depth_ = 0;
  int streamed_scores_ = 0;
  int columns_ = 0;
  int keyed_width_ = 0;  // Of the distinct tiles that are held for a slice.
  int key_vectors_ = 0;
  double instructions_ = 0;     // For each row and key,
  double transcendentals_ = 0;  // and those of them that the special function units take.
  int slant_ = 0;
  bool has_lengths_ = false;  // From data.
  bool has_ranged_rows_ = false;
  bool keys_vary_ = false;  // From one tile of rows to the next.
  bool has_peak_ = false;
  bool can_store_by_tma_ = false;
};

// Whether two operands are the same tile, although their products name its width differently.
bool is_same_tile(const SweepOperand& a, const SweepOperand& b);

}  // namespace tilewright::schedules
