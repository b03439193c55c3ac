// A stable sort by small keys, as launches of ordinary nests.
#pragma once

#include "schedules/families/launch.h"

namespace tilewright::schedules {

// Two tensors of rank 1: the keys in ascending order, and where each was before.
struct Sorted {
  int keys;
  int items;
};

// An item is compared with the others of its chunk. A tile has a table of counts, by chunk and digit.
inline constexpr int kRankedChunk = 32;

// Phases of a nest whose row is a tile of items, and what later ones can read.
struct TileRanks {
  std::vector<planning::Phase> phases;
  ir::Rewriter digit;  // Of a place in the tile; -1 past the last item.
  ir::Rewriter rank;   // Of such a place: the items before it with the same digit.
  ir::Rewriter count;  // Of a digit: the tile's items that have it.
};

// `digit_of` each of `count` items lies in [0, digits).
TileRanks rank_within_tile(planning::Program& program, const ir::Loop& tile, const ir::Expr& count, int chunks,
                           int digits, const ir::Rewriter& digit_of);

// Every element of the tensor `keys` lies in [0, limit).
Sorted radix_sort(planning::Program& program, int keys, int64_t limit, Launches& launches);

}  // namespace tilewright::schedules
