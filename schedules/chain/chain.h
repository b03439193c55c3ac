// A chain with its tiling: one launch, in which a block walks its rows in rounds and keeps their states in registers.
#pragma once

#include <optional>
#include <vector>

#include "compiler/planning/chain.h"
#include "schedules/chain/links.h"

namespace tilewright::schedules {

// From its low bits up, a thread's number gives its lane, its share of the states, its rows and its group.
struct ChainTiling {
  int threads = 32;
  int run = 1;      // Successive turns that a thread takes in each round.
  int lanes = 1;    // Neighbouring threads of a warp that take successive runs.
  int groups = 1;   // Sets of those that take successive stretches, and meet in shared memory.
  int share = 1;    // Threads that share a row's states.
  int vector = 1;   // Neighbouring rows of a thread.
  int depth = 1;    // Rounds that are loaded at once.
  int span = 0;     // Such batches in a part, which has a block of its own. With 0, a block takes the whole row.
  int aligned = 1;  // 0 gives up the vectors for which a ranged size would have to be round.

  int row_threads() const { return threads / (lanes * groups * share); }
  int rows_in_block() const { return row_threads() * vector; }
  int runs_in_round() const { return lanes * groups; }
  int turns_in_round() const { return run * runs_in_round(); }
  int turns_loaded() const { return turns_in_round() * depth; }
  int turns_in_part() const { return turns_loaded() * span; }
  bool has_parts() const { return span > 0; }
  // Otherwise each thread takes all turns in order, and needs no links.
  bool composes() const { return runs_in_round() > 1; }
};

inline bool has_states(const planning::Chain& chain, const ir::Expr& expr) {
  return chain.states && ir::uses_index(expr, chain.states->index);
}

struct TiledChain {
  // One of the chain's recurrences.
  struct Stage {
    Links links;
    std::optional<LinkTensors> meeting;  // Each group's link, by [the meeting's parity, group, state, row, thread].
    // For each tier of the tree of parts, by [the block's rows, word, state, row, node, thread].
    std::vector<int> records;
  };

  planning::Nest nest;
  planning::Chain chain;  // Threads run along its last row.
  ChainTiling tiling;
  std::vector<Stage> stages;  // Only if the tiling composes.
  std::vector<int64_t> size_multiples;
};

}  // namespace tilewright::schedules
