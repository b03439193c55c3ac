#include "compiler/tensorize/barriers.h"

namespace tilewright::tensorize {

Barriers::Barriers(const TileProgram& program, SharedMemory& shared)
    : program_(program),
      clears_lines_(std::ranges::any_of(program.tiles, [](const SharedTile& tile) { return tile.is_live.defined(); })) {
  for (const Ring& ring : program.rings) firsts_.push_back(firsts_.back() + 2 * ring.stages);
  offset_ = shared.reserve("barriers", (firsts_.back() + (clears_lines_ ? 1 : 0)) * isa::kMbarrierBytes);
}

bool Barriers::counts_lanes(int ring) const {
  const auto is_computed = [&](const std::string& tile) { return program_.shared(tile).value.defined(); };
  return std::ranges::any_of(program_.rings[ring].tiles, is_computed);
}

Stmt Barriers::set_up() const {
  const int blocks = program_.multicast.blocks;
  Sequence sequence;
  for (int ring = 0; ring < std::ssize(program_.rings); ++ring) {
    const int lanes = counts_lanes(ring) ? kWarpSize : 1;
    const int readers = kWarpsInGroup * program_.warpgroups * (lanes + blocks - 1);
    // Each thread of a loading warpgroup arrives for its copies and for its stores.
    int writers = lanes;
    for (const auto route : {TileLoad::Vectors, TileLoad::Elements})
      writers += program_.has_route(ring, route) ? kWarpgroupThreads : 0;
    for (int slot = 0; slot < program_.rings[ring].stages; ++slot)
      sequence << isa::mbarrier_init(full(ring, slot), writers) << isa::mbarrier_init(empty(ring, slot), readers);
  }
  if (clears_lines_) sequence << isa::mbarrier_init(landed(), 1);
  return (sequence << isa::publish_mbarriers()).done();
}

Stmt Barriers::release(int ring, const Expr& slot, const Expr& condition) const {
  const Expr lane = lane_number();
  const int blocks = program_.multicast.blocks;
  const Stmt here = isa::mbarrier_arrive(empty(ring, slot));
  if (blocks == 1) return when(counts_lanes(ring) ? condition : lane == 0 && condition, here);
  const Expr barrier = address_in_cluster(empty(ring, slot), variable(program_.parts.loop) * blocks + lane);
  const Stmt everywhere = isa::mbarrier_arrive_in_cluster(barrier);
  if (!counts_lanes(ring)) return when(lane < blocks && condition, everywhere);
  const Expr is_for_other = lane < blocks && lane != variable(program_.multicast.loop);
  return when(condition, hi::Block::make(here, when(is_for_other, everywhere)));
}

}  // namespace tilewright::tensorize
