#include "compiler/tensorize/tensorize.h"

#include "compiler/tensorize/limits.h"
#include "compiler/tensorize/pipelines.h"

namespace tilewright::tensorize {

Stmt RingCursor::advance() const {
  Sequence sequence;
  const Expr wraps = sequence.let("wraps", slot() == stages_ - 1);
  return (sequence << store("cursor", Halide::select(wraps, 0, slot() + 1), 0)
                   << store("cursor", lap() ^ Halide::cast<int>(wraps), 1))
      .done();
}

Stmt RingCursor::around(const Stmt& body) const {
  return in_registers("cursor", Halide::Int(32), 2,
                      hi::Block::make({store("cursor", 0, 0), store("cursor", 0, 1), body}));
}

std::vector<Expr> coordinates_in(const Tile& tile, const Expr& line, const Expr& byte) {
  std::vector<Expr> coordinates = tile.origin;
  if (is_packed(tile.type)) coordinates.back() = coordinates.back() / 2;
  coordinates.back() += byte / unit_bytes(tile.type);
  if (tile.line_axis() >= 0) coordinates[tile.line_axis()] += line;
  return coordinates;
}

}  // namespace tilewright::tensorize

namespace tilewright::lowering {

void tensorize(const Stmt& s, const Kernel& kernel, const Environment& env, Symbols& symbols, LoweredKernel& out) {
  using namespace tilewright::tensorize;
  constexpr int kSwizzleAlignment = 1024;
  ProductNest nest = recognise(s, kernel, env, symbols);
  const bool is_hopper = symbols.program().target.capability >= 90;

  // Operands come first in the ring, since their sizes keep the alignment that swizzling needs.
  std::ranges::stable_partition(nest.tiles, &Tile::is_operand);
  if (nest.stores_by_tma())
    out.shared.reserve("staging", 4 * nest.warpgroups * kStagingBytesPerWarp, kSwizzleAlignment);
  int end = out.shared.bytes;
  for (Tile& tile : nest.tiles) tile.offset = std::exchange(end, end + nest.stages * tile.stage_bytes());
  out.shared.offsets["ring"] = 0;
  out.shared.bytes = std::max(end, Epilogue::bytes_over_ring(nest));

  const TileOrder order(nest, is_hopper && nest.directives.store != TensorCoreDirectives::Store::Shared, symbols);
  out.cluster = nest.cluster();
  out.blocks =
      plan::Formula::binary(plan::Formula::Kind::Multiply, order.clusters(), plan::Formula::constant(out.cluster));
  Sequence sequence;
  split_position(sequence, cluster_rank(out.cluster), {{nest.part_loop, nest.parts}, {nest.peer_loop, nest.peers}});
  sequence.let_exactly(kWarpNumber, ptx(Instruction::Value, Halide::Int(32), "shfl.sync.idx.b32 $0, $1, 0, 31, -1;",
                                        {quotient(thread_number(), kWarpSize)}));
  sequence << (is_hopper ? hopper_pipeline : ampere_pipeline)(nest, order, symbols, out);
  // A tile's origin may come from data.
  out.body = flatten_accesses(sequence.done(), symbols, out.shared);
}

}  // namespace tilewright::lowering
