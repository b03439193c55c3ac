// The multiplying warpgroups of a Hopper block, and the block as a whole.
#include <fmt/format.h>

#include "compiler/tensorize/handover.h"
#include "compiler/tensorize/limits.h"
#include "compiler/tensorize/pipelines.h"

namespace tilewright::tensorize {
namespace {

using Halide::cast;

// The steps of this turn before the present one.
constexpr const char* kTaken = "taken";

Stmt wait_for_products(int pending) { return ptx(fmt::format("wgmma.wait_group.sync.aligned {};", pending)); }

// Keeps the compiler from moving the making or the use of these registers across this point.
Expr pinned(const Expr& registers) { return ptx(Instruction::Update, registers.type(), "", {registers}); }

// Of a tile whose lines are swizzled in groups of eight. Only a tile of columns may have lines of 64 bytes.
Expr descriptor(const Tile& tile, const Expr& slot, const Expr& start, int k) {
  const uint32_t line_bytes = tile.line_bytes();
  const uint32_t swizzle = line_bytes == 128 ? 1 : 2;
  const Expr along = tile.is_depth_major() ? start * 128 : quotient(start, 64) * tile.box_bytes();
  const int byte = k * unit_bytes(tile.type);
  const int deeper = tile.is_depth_major() ? byte / 128 * tile.box_bytes() + byte % 128 : k * tile.line_bytes();
  const uint32_t between_boxes = tile.is_depth_major() ? 1 : tile.box_bytes() / 16;
  const Expr address = cast<uint32_t>(shared_address(slot * tile.stage_bytes() + along + tile.offset) & 0x3FFFF) >> 4;
  const Expr low = address + Expr(between_boxes << 16 | deeper / 16);
  return Halide::reinterpret(Halide::UInt(64),
                             hi::Shuffle::make_concat({low, Expr(swizzle << 30 | 8 * line_bytes / 16)}));
}

class Multipliers {
 public:
  Multipliers(const ProductNest& nest, const Barriers& barriers)
      : nest_(nest), barriers_(barriers), fragments_(nest, !nest.converts()), cursor_(nest.stages) {}

  Stmt build(const TileOrder& order, Symbols& symbols, SharedMemory& shared) const {
    Epilogue epilogue(nest_, fragments_, symbols, shared);
    Sequence tile;
    tile << epilogue.prefetch() << when(TileOrder::steps() > 0, sum_steps(epilogue), fragments_.clear_results());
    if (nest_.directives.stream) {
      const Stmt finish =
          hi::Block::make(take_over_sums(nest_, TileOrder::forerunners(), symbols), epilogue.store_tile());
      tile << when(TileOrder::finishes_tile(), finish, hand_over_sums(nest_, symbols));
    } else {
      tile << epilogue.store_tile();
    }
    Sequence sequence;
    sequence << await_predecessor()
             << epilogue.around(cursor_.around(order.for_each(fragments_.with_results(tile.done()))));
    return sequence.done();
  }

 private:
  // One group of products stays in flight, so a stage is free only once the next one has begun.
  bool releases_late() const { return !nest_.converts() || nest_.directives.overlap_conversion; }

  Stmt release(const Expr& slot, const Expr& condition) const {
    const Expr lane = lane_number();
    if (nest_.peers == 1)
      return when(lane == 0 && condition, ptx("mbarrier.arrive.shared::cta.b64 _, [$0];", {barriers_.empty(slot)}));
    const Expr barrier = peer_address(barriers_.empty(slot), variable(nest_.part_loop) * nest_.peers + lane);
    return when(lane < nest_.peers && condition, ptx("mbarrier.arrive.shared::cluster.b64 _, [$0];", {barrier}));
  }

  Stmt release_previous(const Expr& condition) const {
    return release(Halide::select(cursor_.slot() == 0, nest_.stages, cursor_.slot()) - 1, condition);
  }

  Stmt sum_steps(const Epilogue& epilogue) const {
    const int count = nest_.fragments() * nest_.columns / 2;
    const Expr all = run_of(0, count);
    Sequence sequence;
    // Undefined values, or the last tile's sums would keep their registers all through its epilogue.
    for (size_t product = 0; product < nest_.products.size(); ++product)
      sequence << store(Fragments::results(product), ptx(Instruction::Value, nest_.sum_type(count), "", {}), all);
    sequence << repeat(kTaken, TileOrder::steps(), step(epilogue)) << wait_for_products(0);
    for (size_t product = 0; product < nest_.products.size(); ++product) {
      const std::string sums = Fragments::results(product);
      sequence << store(sums, pinned(load(nest_.sum_type(), sums, all)), all);
    }
    if (releases_late()) sequence << release_previous(hi::const_true());
    return sequence.done();
  }

  Stmt step(const Epilogue& epilogue) const {
    Sequence sequence;
    const Expr slot = sequence.let("slot", cursor_.slot());
    sequence << Barriers::wait(barriers_.full(slot), cursor_.lap());
    const int operands =
        std::ranges::count_if(nest_.tiles, [](const Tile& tile) { return tile.is_operand() && tile.is_rows; });
    const int deep = nest_.fragment_depth();
    const int chunk = nest_.converts()
                          ? deep * chunk_length(nest_.depth / deep, nest_.fragments() * operands, releases_late())
                          : nest_.depth;
    for (int first = 0; first < nest_.depth; first += chunk) {
      multiply(sequence, slot, first, chunk);
      if (releases_late()) sequence << wait_for_products(1);
      if (releases_late() && first == 0) sequence << release_previous(variable(kTaken) > 0);
      if (first == 0) sequence << epilogue.store_more();
      if (!releases_late()) sequence << wait_for_products(0);
    }
    if (!releases_late()) sequence << release(slot, hi::const_true());
    return (sequence << cursor_.advance()).done();
  }

  void multiply(Sequence& sequence, const Expr& slot, int first, int count) const {
    std::map<std::string, std::vector<std::vector<Expr>>> converted;
    for (const ProductNest::Product& product : nest_.products) {
      const std::string& name = nest_.operand_of(product.rows).name;
      if (nest_.converts() && !converted.contains(name))
        converted[name] = fragments_.load_rows(sequence, product.rows, slot, first, count);
    }
    for (auto& [name, fragments] : converted) {
      for (std::vector<Expr>& registers : fragments)
        registers = {sequence.let("operands", pinned(hi::Shuffle::make_concat(registers)))};
    }
    sequence << ptx("wgmma.fence.sync.aligned;");
    for (int k = first; k < first + count; k += nest_.fragment_depth()) {
      for (size_t product = 0; product < nest_.products.size(); ++product) {
        const Tile& rows = nest_.operand_of(nest_.products[product].rows);
        for (int fragment = 0; fragment < nest_.fragments(); ++fragment) {
          const Expr operand =
              nest_.converts()
                  ? hi::Shuffle::make_slice(converted[rows.name][fragment][0], (k - first) / nest_.fragment_depth() * 4,
                                            1, 4)
                  : descriptor(rows, slot, (quotient(variable(kWarpNumber), 4) * nest_.fragments() + fragment) * 64, k);
          sequence << wgmma(product, fragment, operand,
                            descriptor(nest_.tile(nest_.products[product].columns), slot, 0, k), k == 0);
        }
      }
    }
    sequence << ptx("wgmma.commit_group.sync.aligned;");
  }

  // A turn's first product overwrites the sums, which saves clearing them.
  Stmt wgmma(size_t product, int fragment, const Expr& rows, const Expr& columns, bool starts_step) const {
    const int count = nest_.columns / 2;
    const auto transposed = [](const Tile& tile) { return tile.is_depth_major() ? ", 0" : ", 1"; };
    const ProductNest::Product& own = nest_.products[product];
    const std::string float_options =
        fmt::format(", 1, 1{}{}", nest_.converts() ? "" : transposed(nest_.operand_of(own.rows)),
                    transposed(nest_.tile(own.columns)));
    const int after_rows = 2 * count + rows.type().lanes();
    const std::string text = fmt::format(
        "{{ .reg .pred adds; setp.ne.b32 adds, ${}, 0; "
        "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{} {}, {}, ${}, adds{}; }}",
        after_rows + 1, nest_.columns, nest_.fragment_depth(), nest_.sum_name(), nest_.operand_names(own),
        operand_list(0, count), nest_.converts() ? operand_list(2 * count, 4) : fmt::format("${}", 2 * count),
        after_rows, nest_.sum_type().is_float() ? float_options : "");
    const Expr adds = starts_step ? variable(kTaken) : 1;
    const Expr index = run_of(fragment * count, count);
    const Expr sums = load(nest_.sum_type(), Fragments::results(product), index);
    return store(Fragments::results(product), ptx(Instruction::Update, sums.type(), text, {sums, rows, columns, adds}),
                 index);
  }

  const ProductNest& nest_;
  const Barriers& barriers_;
  Fragments fragments_;
  RingCursor cursor_;
};

}  // namespace

Stmt Barriers::wait(const Expr& barrier, const Expr& parity) {
  return ptx("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again; }",
             {barrier, parity});
}

Stmt hopper_pipeline(const ProductNest& nest, const TileOrder& order, Symbols& symbols, LoweredKernel& out) {
  const Barriers barriers{out.shared.reserve("barriers", 16 * nest.stages), nest.stages};
  const int warps = 4 * nest.warpgroups;
  const bool trades_registers = nest.directives.registers > registers_for(warps + 1);
  out.threads = nest.threads() + (trades_registers ? kWarpgroupThreads : kWarpSize);
  out.blocks_per_processor = resident_blocks(nest.warpgroups, nest.directives.registers, out.shared.bytes);

  Sequence loader;
  Sequence multipliers;
  if (trades_registers) {
    loader << ptx(fmt::format("setmaxnreg.dec.sync.aligned.u32 {};", loader_registers(nest.warpgroups)));
    multipliers << ptx(fmt::format("setmaxnreg.inc.sync.aligned.u32 {};", most_registers(nest.warpgroups, true)));
  }
  loader << when(variable(kWarpNumber) == warps, when(is_elected(), load_by_tma(nest, order, barriers, symbols)))
         << sync_warp();
  multipliers << Multipliers(nest, barriers).build(order, symbols, out.shared);
  if (nest.parts > 1) loader << cluster_arrive(false) << cluster_wait();
  // No block may leave while another can still read its sums. The fence waits even for loads whose values go unused.
  if (nest.parts > 1) multipliers << ptx("fence.acq_rel.cta;");
  for (Sequence* role : {&loader, &multipliers}) {
    if (nest.parts > 1) *role << cluster_arrive(false) << cluster_wait();
  }

  Sequence set_up;
  for (int slot = 0; slot < nest.stages; ++slot) {
    set_up << ptx("mbarrier.init.shared::cta.b64 [$0], 1;", {barriers.full(slot)})
           << ptx(fmt::format("mbarrier.init.shared::cta.b64 [$0], {};", warps * nest.peers), {barriers.empty(slot)});
  }
  set_up << ptx("fence.mbarrier_init.release.cluster;");
  Sequence block;
  block << when(variable(kWarpNumber) == 0, when(is_elected(), set_up.done())) << sync_block();
  if (nest.peers > 1) block << cluster_arrive(false) << cluster_wait();
  return (block << when(variable(kWarpNumber) >= warps, loader.done(), multipliers.done())).done();
}

}  // namespace tilewright::tensorize
