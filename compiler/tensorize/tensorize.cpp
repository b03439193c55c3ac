#include "compiler/tensorize/tensorize.h"

#include "compiler/tensorize/blocks.h"
#include "compiler/tensorize/passes.h"
#include "compiler/tensorize/wide_products.h"

namespace tilewright::tensorize {
namespace {

void lay_out_shared_memory(TileProgram& program, SharedMemory& shared) {
  constexpr int kSwizzleAlignment = 8 * kWidestSwizzle;
  int over_rings = 0;
  for_each_operation<Store>(program.body, [&](const Store& store) {
    over_rings = std::max(over_rings, Epilogue::bytes_over_rings(program, store));
    if (is_by_tma(store.route))
      shared.reserve(kStaging, kWarpsInGroup * program.warpgroups * program.directives.staging_bytes,
                     kSwizzleAlignment);
  });
  int end = shared.bytes;
  // Operands come first, since their sizes keep the alignment that swizzling needs.
  for (bool takes_operands : {true, false}) {
    for (SharedTile& tile : program.tiles) {
      if (tile.is_operand == takes_operands) tile.offset = std::exchange(end, end + tile.stages * tile.stage_bytes());
    }
  }
  shared.offsets[kRings] = 0;
  shared.bytes = std::max(end, over_rings);
}

}  // namespace

void tensorize(const Stmt& s, const Kernel& kernel, const Environment& env, const Preamble& preamble, Symbols& symbols,
               LoweredKernel& out) {
  check_directives(env);
  const auto made = std::make_shared<TileProgram>(lift(s, kernel, env, symbols));
  out.tiles = made;
  TileProgram& program = *made;
  if (program.directives.stream) TaskOrder::stream(program);
  promote_sums(program);
  keep_row_values(program);
  overwrite_cleared_sums(program);
  order_operations(program);
  untie_sums(program);
  form_rings(program);
  if (program.is_hopper) {
    cut_converted_products(program);
    overlap_slices(program);
    derive_waits(program);
    verify(program);
  }
  lay_out_shared_memory(program, out.shared);
  program.preamble = preamble();

  const TaskOrder order(program, symbols);
  out.cluster = program.cluster();
  out.blocks =
      plan::Formula::binary(plan::Formula::Kind::Multiply, order.clusters(), plan::Formula::constant(out.cluster));
  Sequence sequence;
  split_position(sequence, cluster_rank(out.cluster),
                 {{program.parts.loop, program.parts.blocks}, {program.multicast.loop, program.multicast.blocks}});
  sequence.let_exactly(kWarpNumber, isa::from_first_lane(quotient(thread_number(), kWarpSize)));
  sequence << (program.is_hopper ? hopper_block : ampere_block)(program, order, symbols, out);
  // A tile's origin may come from data.
  out.body = flatten_accesses(sequence.done(), symbols, out.shared);
}

}  // namespace tilewright::tensorize
