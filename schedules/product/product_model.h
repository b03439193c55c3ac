// Which tilings of a product are legal, and roughly how long each takes.
#pragma once

#include "schedules/product/cost_constants.h"
#include "schedules/product/operands.h"
#include "schedules/product/promotion.h"
#include "schedules/product/wide_model.h"

namespace tilewright::schedules {

class ProductModel {
 public:
  ProductModel(const planning::Program& program, const TiledProduct& work);

  const char* objection(const ProductTiling& tiling) const;
  // The part of that which concerns one block's tiles and ring.
  const char* objection_to_shape(const ProductTiling& tiling) const;
  std::function<double(const ProductTiling&)> cost_at(const SizePoint& point) const;
  std::function<double(const ProductTiling&)> cost_at(const SizePoint& point, const ProductConstants& constants) const;
  ProductKind kind_at(const SizePoint& point) const;

  // Of 16-bit matrices that the copy engine loads as they are, with no groups.
  bool is_plain() const;

  // The side whose operands are converted in registers, or -1.
  int converted_side() const { return converted_side_; }
  // The side along which the result is contiguous.
  int stored_side() const { return stored_side_; }
  // Of each multiplying thread: those that hold sums, and all.
  int sum_registers(const ProductTiling& tiling) const;
  int registers(const ProductTiling& tiling) const;
  // With those that the epilogue would like, as far as they cost no resident block.
  int granted_registers(const ProductTiling& tiling) const;
  // Of each warp, for stores that go in boxes.
  int staging_bytes(const ProductTiling& tiling) const;
  // That run at once.
  int most_blocks(const ProductTiling& tiling) const;

 private:
  struct Tile : TileRead {
    ElementType type;
    bool is_depth_major;
    bool is_operand;
    // Of its source: for each element, and the share of the elements that differ.
    int reads = 0;
    double instructions = 0;
    double distinct_share = 1;

    // Its values along its side and along k.
    int across(const ProductTiling& tiling) const { return axis < 0 ? 1 : tiling.tile(side); }
    int deep(const ProductTiling& tiling) const {
      return choice ? choices : depth_axis < 0 ? 1 : std::max(tiling.tile_k / group, 1);
    }
    int lines(const ProductTiling& tiling) const {
      return packing.lines(is_depth_major ? across(tiling) : deep(tiling));
    }
    int row_bytes(const ProductTiling& tiling) const {
      return packing.length(is_depth_major ? deep(tiling) : across(tiling)) * bits_of(type) / 8;
    }
  };

  struct Extents {
    std::array<double, 2> sides;
    double depth;
    double batches;
    double deviation = 0;  // Of the length of m, among groups.
  };

  const char* objection_to_tile(const Tile& tile, const ProductTiling& tiling) const;
  const char* objection_to_grid(const ProductTiling& tiling) const;
  // The instructions along one tile's k.
  int depth_of(const ProductTiling& tiling) const;
  int stage_bytes(const ProductTiling& tiling, int side) const;
  int shared_bytes(const ProductTiling& tiling) const;
  Extents extents_at(const SizePoint& point) const;
  // Those of one group, where rows choose their groups at random.
  Extents typical_extents_at(const SizePoint& point) const;
  const char* objection_to_groups(const ProductTiling& tiling) const;

  int most_registers(const ProductTiling& tiling) const;
  int multiplying_registers(const ProductTiling& tiling) const;
  int resident_blocks(const ProductTiling& tiling, int registers) const;

  // product_sources.cpp
  void describe_source(Tile& tile) const;
  const char* objection_to_source(const Tile& tile, const ProductTiling& tiling) const;
  int loading_registers(const ProductTiling& tiling) const;
  // For one slice, where so many blocks run `together` on a multiprocessor.
  double loading_cycles(const Tile& tile, const ProductTiling& tiling, double together) const;

  struct Grid;
  Grid grid_of(const ProductTiling& tiling, const Extents& extents) const;
  // In microseconds.
  double whole(const ProductTiling& tiling, const Extents& extents) const;
  double multiplying(const ProductTiling& tiling, const Grid& grid) const;
  double fetching(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const;
  double copying(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const;
  double ending(const ProductTiling& tiling, const Extents& extents, const Grid& grid) const;

  const planning::Program& program_;
  const TiledProduct& work_;
  ProductConstants constants_;
  std::optional<Promotion> promotion_;  // Of 8-bit floats.
  std::optional<WideModel> wide_;       // Where both operands pass through registers.
  int sum_bytes_;
  std::vector<Tile> tiles_;
  Extents largest_;
  std::array<int, 2> operands_{};
  double epilogue_instructions_ = 0;  // For each result.
  int epilogue_registers_ = 0;
  int loading_warps_ = 1;  // On Hopper.
  bool has_sources_ = false;
  int converted_side_ = -1;
  int stored_side_ = 1;
  std::array<int64_t, 2> stored_slices_{};  // The length of each side that fills only part of the result, or 0.
  bool can_store_by_tma_ = false;
};

}  // namespace tilewright::schedules
