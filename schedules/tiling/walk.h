// One loop within a row, dealt to vector lanes, threads, the blocks of a cluster, and steps in time.
#pragma once

#include <algorithm>

#include "compiler/lowering/values.h"
#include "compiler/planning/algebra.h"

namespace tilewright::schedules {

struct Walk {
  ir::Loop loop;
  int vector = 1;
  int width = 1;         // Threads.
  bool on_lanes = true;  // Else on groups.
  int parts = 1;
  int depth = 1;        // Steps unrolled in each round.
  int64_t rounds = 1;   // At most.
  bool cached = false;  // Its reads may come from the row's registers.

  int64_t tile() const { return int64_t{vector} * width * parts; }

  // Sets `depth`, at most `limit`, so that the rounds overhang least.
  void unroll(int64_t most, int64_t limit) {
    const int64_t steps = std::max<int64_t>(planning::ceil_div(most, tile()), 1);
    rounds = planning::ceil_div(steps, limit);
    depth = static_cast<int>(planning::ceil_div(steps, rounds));
  }

  Halide::Expr position(const Halide::Expr& element, const Halide::Expr& lane, const Halide::Expr& part,
                        const Halide::Expr& step) const {
    return ((step * parts + part) * width + lane) * vector + element;
  }

  // Stands in the RDom for what `rounds_for` gives later.
  int placeholder_rounds() const { return rounds == 1 ? 1 : 2; }

  Halide::Expr rounds_for(const Halide::Expr& extent) const {
    const int span = static_cast<int>(tile() * depth);
    return rounds == 1 ? Halide::Expr(1) : (extent + (span - 1)) / span;
  }

  void spread(Halide::Stage stage, const Halide::VarOrRVar& lane, const Halide::VarOrRVar& part) const {
    stage.allow_race_conditions();
    if (width > 1) on_lanes ? stage.gpu_lanes(lane) : stage.gpu_threads(lane);
    if (parts > 1) stage.gpu_blocks(part);
  }
};

}  // namespace tilewright::schedules
