#include "compiler/tensorize/barriers.h"

namespace tilewright::tensorize {

Barriers::Barriers(const TileProgram& program, SharedMemory& shared)
    : program_(program),
      clears_lines_(std::ranges::any_of(program.tiles, [](const SharedTile& tile) { return tile.is_live.defined(); })) {
  for (const Ring& ring : program.rings) firsts_.push_back(firsts_.back() + 2 * ring.stages);
  offset_ = shared.reserve("barriers", (firsts_.back() + (clears_lines_ ? 1 : 0)) * isa::kMbarrierBytes);
}

Stmt Barriers::set_up() const {
  const int readers = kWarpsInGroup * program_.warpgroups * program_.multicast.blocks;
  Sequence sequence;
  for (int ring = 0; ring < std::ssize(program_.rings); ++ring) {
    for (int slot = 0; slot < program_.rings[ring].stages; ++slot)
      sequence << isa::mbarrier_init(full(ring, slot), 1) << isa::mbarrier_init(empty(ring, slot), readers);
  }
  if (clears_lines_) sequence << isa::mbarrier_init(landed(), 1);
  return (sequence << isa::publish_mbarriers()).done();
}

Stmt Barriers::release(int ring, const Expr& slot, const Expr& condition) const {
  const Expr lane = lane_number();
  const int blocks = program_.multicast.blocks;
  if (blocks == 1) return when(lane == 0 && condition, isa::mbarrier_arrive(empty(ring, slot)));
  const Expr barrier = address_in_cluster(empty(ring, slot), variable(program_.parts.loop) * blocks + lane);
  return when(lane < blocks && condition, isa::mbarrier_arrive_in_cluster(barrier));
}

}  // namespace tilewright::tensorize
