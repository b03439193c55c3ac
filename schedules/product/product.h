// A matrix product on tensor cores, and its schedule.
#pragma once

#include "compiler/packing.h"
#include "compiler/planning/advice.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/live_depth.h"
#include "compiler/planning/nest.h"
#include "compiler/store_route.h"
#include "compiler/tile_load.h"

namespace tilewright::schedules {

// Device memory delivers the first in about the gap between two kernels, and the second in several.
inline constexpr int kWarmBytes = 5 << 20;
inline constexpr int kLeadBytes = 20 << 20;

struct ProductTiling {
  enum Split { InCluster, InWorkspace, Streamed };

  int swap = 0;  // The tensor cores' 64-row operand is the one along n, so that a small m wastes nothing.
  int tile_m = 64;
  int tile_n = 64;
  int warpgroups = 1;
  int tile_k = 64;
  int stages = 2;
  int parts = 1;
  int split = InCluster;
  int cluster_m = 1;  // Neighbouring tiles whose common operand is loaded once and multicast.
  int cluster_n = 1;
  int store = kThroughShared;  // A StoreRoute. By the others, blocks persist and load ahead across tiles.
  int overlap = 0;             // Integer weights are converted while the product before them runs.
  int warm = 0;  // Units of kWarmBytes of weights, hinted into the L2 cache while the previous kernel ends.

  int lead = 0;          // With `warm`: the next kernel may start kLeadBytes before the last load, and not after it.
  int evict = 0;         // Weights that are read once are the first to leave the L2 cache.
  int share_scales = 0;  // Of FP8, among the threads of a row.
  int load = 0;          // A LoadRoute. Each has a family of its own.
  int patch = 1;         // Places that share a window. So has each of these.

  int tile(int side) const { return side == 0 ? tile_m : tile_n; }
  int cluster(int side) const { return side == 0 ? cluster_m : cluster_n; }
  bool stores_by_tma() const { return is_by_tma(store); }
  int rows() const { return tile(swap); }
  int columns() const { return tile(1 - swap); }
};

// Where the tile of a matrix that is never stored comes from, in terms of the product's indices.
struct OperandSource {
  TileLoad load;
  ir::Expr value;                // A read, unless threads compute it. For windows, that of each line's pixel.
  std::vector<ir::Expr> extras;  // For windows, the distances from that pixel; for vectors, the guard.
  bool is_depth_major = true;
  int line_axis = -1;  // For boxes: of the tensor.
  int depth_run = 0;   // If not 0, a slice must lie within one run of k of this length.
};

// A read that the copy engine can fetch a tile of.
struct TileRead {
  ir::Expr read;
  int side = 0;         // 0 for m, 1 for n.
  int axis = -1;        // Of the tensor: the one that runs along its side,
  int depth_axis = -1;  // and the one along k, if any.
  int group = 1;        // How many values of k share an element.
  int twin = -1;        // A tensor that stands for the one read, where the groups' rows are in place.

  Packing packing;       // `read` is of the first element of a value's cell,
  int packed_axis = -1;  // along this axis of the tensor.
  ir::Loop code;
  ir::Expr table;  // Of `code`, for Packing::Table.
  // Another tile's read, where that chooses the place along `depth_axis`. The tile then has so many places from 0 on,
  // of which the last lies outside the tensor.
  ir::Expr choice;
  int choices = 0;

  std::optional<OperandSource> source;  // Where `read` only stands in.
};

// Data cuts m or k into groups, and a task has only the rows or the terms of one.
struct ProductGroups {
  bool cut_depth = false;
  ir::Expr count;
  ir::Expr first;  // The task's range along that axis.
  ir::Expr length;
  ir::Expr is_in_place = ir::boolean(false);

  // Groups of m are the row `group` of the nest. Its tasks run over `tile` instead, of which `live_tiles` exist, and
  // within one over `member`.
  ir::Loop group;
  ir::Loop tile;
  ir::Loop member;
  ir::Expr group_of_tile;
  ir::Expr live_tiles;
  ir::Expr is_wanted = ir::boolean(true);  // Of `group`. Where it is not, the sums are left at zero.
};

struct TiledProduct {
  planning::Nest nest;
  std::vector<ir::Expr> sums;                   // The reductions in `nest`,
  std::vector<planning::Contraction> products;  // and each one in terms of `tiles`.
  std::vector<TileRead> tiles;
  std::optional<ir::Loop> part;  // A row of `nest`, where the parts meet in the workspace.
  int handover = -1;             // The tensor through which a streamed product's blocks pass their sums.
  ProductTiling tiling;
  std::vector<int64_t> size_multiples;
  std::optional<ProductGroups> groups;
  std::optional<planning::LiveDepth> live;
  std::optional<planning::Nest> preamble;  // Each block first computes these shared tensors, for its epilogue.
  planning::Refusals advice;               // On its operands.

  bool has_grouped_rows() const { return groups && !groups->cut_depth; }
  bool has_grouped_depth() const { return groups && groups->cut_depth; }
};

}  // namespace tilewright::schedules
