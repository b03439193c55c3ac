#include "schedules/tiling/turning.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "schedules/common/machine.h"
#include "schedules/tiling/tiling_rules.h"

namespace tilewright::schedules {
namespace {

using namespace planning;

constexpr int kTurnedVectorBits = 128;
constexpr int kMostTurningLanes = 4;
constexpr int kMostTurningThreads = 128;

// How many rows a thread can load at once, or 0 where no read is turned.
int turned_run(const Program& program, const Nest& nest) {
  const int along = nest.rows.end()[-2].index;
  int run = 0;
  for (const ir::Expr& read : nodes_of(nest, is_read)) {
    if (!ir::uses_index(read, nest.rows.back().index) || !ir::uses_index(read, along)) continue;
    if (!ir::uses_index(read->operands.back(), along) || ir::uses_index(read->operands.back(), nest.rows.back().index))
      return 0;
    const int widest = std::min(kTurnedVectorBits / bits_of(program.tensor(read->id).type), 8);
    const int multiple =
        known_multiple(program.tensor(read->id).shape.back(), std::vector<int64_t>(program.sizes.size(), 1));
    run = std::gcd(run, is_index(read->operands.back(), along) ? std::gcd(multiple, widest) : 1);
  }
  return run;
}

}  // namespace

bool is_turning_tiling(const Tiling& tiling) {
  return !tiling.along && tiling.vector == kTurnedVectorBits / 16 && tiling.lanes <= kMostTurningLanes &&
         tiling.threads <= kMostTurningThreads;
}

TiledNest turning_launch_of(Program& program, const Nest& nest) {
  TiledNest launch = launch_of(program, nest);
  const int run = launch.nest.rows.size() < 2 ? 0 : turned_run(program, launch.nest);
  const int vector = kTurnedVectorBits / bits_of(program.tensor(nest.phases[0].stores[0].tensor).type);
  const int64_t vectors = Bounds(program).most(launch.nest.rows.back().extent) / vector;
  if (run == 0 || vectors == 0) return launch;
  const TilingRules rules(program, launch.nest);
  const int lanes = static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(vectors, kMostTurningLanes)));
  // With two rows each, eight groups span a sector of the source. A lone lane needs the next thread to have the next
  // row.
  for (int unroll = lanes > 1 ? std::max(run, 2) : 1; unroll > 0; unroll /= 2) {
    for (int threads = kMostTurningThreads; threads >= kWarpThreads; threads /= 2) {
      const Tiling tiling{.vector = vector, .lanes = lanes, .threads = threads, .unroll = unroll};
      if (!rules.objection(tiling)) return {launch.nest, tiling};
    }
  }
  return launch;
}

}  // namespace tilewright::schedules
