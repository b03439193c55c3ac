// A sweep on tensor cores, and its schedule.
#pragma once

#include "compiler/planning/sweep.h"
#include "compiler/store_route.h"
#include "schedules/tiling/tiled_nest.h"

namespace tilewright::schedules {

struct SweepTiling {
  enum RowsIn { Shared, Registers };

  int pack = 0;     // All loops that share the keys make up the rows, as the heads of a group do.
  int tile_m = 64;  // Rows of a task.
  int warpgroups = 1;
  int tile_n = 64;  // Keys of a slice.
  int rows_in = Shared;
  int lag = 0;  // A slice's wide products run during the next one's arithmetic.
  int stages = 2;
  int store = kDirect;
  int parts = 1;
  int taper = 0;  // Each part is shorter than the one before, so the last tasks to start are brief.
  int persist = 0;
  int cluster = 1;  // Neighbouring tasks whose keys are loaded once and multicast.
  int ping_pong = 0;
  int lazy = 1;  // A shift moves only when its peak is well ahead, so that sums are seldom rescaled.
  int warm = 0;  // A block's first slices, hinted into the L2 cache while the previous kernel ends.
  int band = 1;  // So many batches, or tiles of the only one, take their tasks in turn.
};

// Tiles are padded to a multiple of this many elements across the keys.
inline constexpr int kWidthMultiple = 32;
// A deeper score is a loop of its own within each slice, with tiles of this depth.
inline constexpr int kMostHeldDepth = 256;
inline constexpr int kStreamedDepth = 64;

// An operand of one of the products, and how its tiles reach shared memory.
struct SweepOperand {
  ir::Expr value;
  ir::Loop across;  // The score's depth or the total's column.
  int width = 0;    // Of that, with the padding.
  bool is_keyed = false;
  bool is_streamed = false;

  ir::Expr read;  // Equal to `value`; null where only registers can hold that.
  int line_axis = 0;
  bool is_turned = false;  // Its lines run along the rows or keys, and not across.
  int page = 0;            // If not 0, only so many keys at a time lie together.
  ir::Expr is_used;  // If not null, the keys without this are cleared: they may hold NaN, which no weight removes.
};

// Which keys a task visits. These are expressions of the batches, `tile` and `part`.
struct Slices {
  ir::Loop slice;
  ir::Expr count;
  ir::Expr block;     // A slice has the keys from `block * tile_n` on.
  ir::Expr is_whole;  // All of them count for all rows.
  ir::Expr mask;      // Whether a key counts for a row.
  ir::Expr end;       // No key from here on does.
};

struct TiledSweep {
  planning::Nest nest;  // What it computes, for reading.
  planning::Sweep sweep;
  ir::Loop row;
  std::vector<ir::Loop> batches;
  ir::Loop tile;  // Over the rows of a cluster.
  ir::Loop part;
  std::vector<SweepOperand> operands;
  Slices slices;
  SweepTiling tiling;
  std::vector<int64_t> size_multiples;

  const SweepOperand& operand(const ir::Expr& value) const;
};

// Chooses the rows, the batches and the operands, but no tiling. `before` gets the launches that copy operands.
std::optional<TiledSweep> prepare_sweep(planning::Program& program, const planning::Sweep& sweep, bool packs,
                                        std::vector<TiledNest>& before);

// Makes the sweep store each part's totals, and gives the launches that merge them and finish its nest.
std::vector<TiledNest> merge_parts_in_workspace(planning::Program& program, TiledSweep& work);

// Whether the copy engine can make a store of a phase with a column.
bool can_store_by_tma(const planning::Program& program, const TiledSweep& work, const planning::Phase& phase,
                      const planning::Store& store, std::vector<int64_t>& size_multiples);

}  // namespace tilewright::schedules
