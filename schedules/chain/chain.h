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
  int parts = 1;    // Blocks that take successive stretches of a row.
  int aligned = 1;  // 0 gives up the vectors for which a ranged size would have to be round.

  int row_threads() const { return threads / (lanes * groups * share); }
  int turns_in_round() const { return run * lanes * groups; }
  int turns_loaded() const { return turns_in_round() * depth; }
  // Otherwise each thread takes all turns in order, and needs no links.
  bool composes() const { return lanes * groups * parts > 1; }
};

struct TiledChain {
  // One of the chain's recurrences.
  struct Stage {
    std::optional<Links> links;
    std::optional<LinkTensors> meeting;  // Each group's link, by [the round's parity, group, state, row, thread].
    ir::Expr start;                      // The state before the block's first turn.
  };

  planning::Nest nest;
  planning::Chain chain;  // Threads run along its last row.
  ChainTiling tiling;
  ir::Loop part;
  std::vector<Stage> stages;
  // If set, the launch only finds each part's link of the last recurrence, and stores it by [rows, state, part].
  std::optional<LinkTensors> summary;
  std::vector<int64_t> size_multiples;
};

}  // namespace tilewright::schedules
