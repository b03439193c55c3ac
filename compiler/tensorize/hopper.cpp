// The multiplying warpgroups of a Hopper block, and the block as a whole.
#include "compiler/tensorize/blocks.h"
#include "compiler/tensorize/cursor.h"
#include "compiler/tensorize/loader.h"
#include "compiler/tensorize/wide_products.h"

namespace tilewright::tensorize {
namespace {

Expr warpgroup() { return quotient(variable(kWarpNumber), kWarpsInGroup); }

// Each warpgroup waits at a barrier of its own, at which the one before it arrives.
constexpr int kPingPongThreads = 2 * kWarpgroupThreads;
Stmt await_tensor_cores() { return isa::barrier_sync(isa::kFirstPingPongBarrier + warpgroup(), kPingPongThreads); }
Stmt yield_tensor_cores(int warpgroups) {
  const Expr next = Halide::select(warpgroup() == warpgroups - 1, 0, warpgroup() + 1);
  return isa::barrier_arrive(isa::kFirstPingPongBarrier + next, kPingPongThreads);
}

class HopperMultipliers : public Multipliers {
 public:
  HopperMultipliers(const TileProgram& program, const Barriers& barriers, Symbols& symbols, SharedMemory& shared)
      : Multipliers(program, symbols, shared), barriers_(barriers), converts_(program.converts()) {
    for_each_operation<Mma>(program.body, [&](const Mma& mma) { sums_.merge(uses_of(mma).writes); });
  }

 private:
  void add(Sequence& sequence, const Operation& operation) override {
    if (const Acquire* acquire = operation.as<Acquire>()) {
      const RingCursor cursor = cursor_of(acquire->ring);
      sequence << isa::mbarrier_wait(barriers_.full(acquire->ring, cursor.next()), cursor.parity()) << cursor.advance();
      // The loading threads do not wait for their copies, so it is the readers that fence them.
      if (program_.is_filled_by_threads(acquire->ring)) sequence << isa::publish_to_async();
    } else if (const Release* release = operation.as<Release>()) {
      add_release(sequence, *release);
    } else if (const Mma* mma = operation.as<Mma>()) {
      is_asynchronous() ? multiply(sequence, *mma) : void(sequence << multiply_wide_floats(program_, *mma));
    } else if (const Wait* wait = operation.as<Wait>()) {
      // Threads' own reads of a slot must be fenced from the TMA copy that refills it. One lane then releases it for
      // its whole warp.
      if (!is_asynchronous()) sequence << isa::publish_to_async();
      sequence << (is_asynchronous() ? isa::await_wgmmas(wait->pending) : sync_warp());
    } else if (const PingPong* ping_pong = operation.as<PingPong>()) {
      sequence << (ping_pong->begins ? await_tensor_cores() : yield_tensor_cores(program_.warpgroups));
    } else if (const Loop* loop = operation.as<Loop>()) {
      sequence << emit_loop(*loop, [&](const Operations& part) {
        return &part == &loop->body ? hi::Block::make(emit(part), store_more()) : emit(part);
      });
    } else {
      is_asynchronous() ? add_pinned(sequence, operation) : Multipliers::add(sequence, operation);
    }
  }

  bool is_asynchronous() const { return program_.engine() == Engine::Fragments; }
  RingCursor cursor_of(int ring) const { return {ring, program_.rings[ring].stages}; }
  Stmt pin(const std::string& tile) const { return fragments_.set_all(tile, isa::pinned(fragments_.all_of(tile))); }

  // LLVM takes a product's sums to be ready at once, and moves arithmetic freely. So each operation is held in its
  // place among the waits and the products.
  void add_pinned(Sequence& sequence, const Operation& operation) {
    const Uses uses = uses_of(operation);
    for (const std::string& tile : uses.reads) {
      if (sums_.contains(tile)) sequence << pin(tile);
    }
    Multipliers::add(sequence, operation);
    const Map* map = operation.as<Map>();
    if (map && !map->values[0].defined()) return;
    for (const std::string& tile : uses.writes) {
      if (program_.registers.at(tile).columns > 0 || operation.as<Reduce>()) sequence << pin(tile);
    }
  }

  void add_release(Sequence& sequence, const Release& op) const {
    const RingCursor cursor = cursor_of(op.ring);
    sequence << barriers_.release(op.ring, op.is_earlier ? cursor.earlier() : cursor.slot(),
                                  op.unless_first_of.empty() ? hi::const_true() : variable(op.unless_first_of) > 0);
  }

  // From element `start` along the operand's side, and from `k` along its depth.
  isa::Matrix matrix(const Mma& mma, const Mma::Operand& operand, const Expr& start, int k) const {
    const SharedTile& tile = program_.shared(operand.tile);
    const int line = tile.line_bytes();
    const int unit = unit_bytes(tile.type);
    const Expr along = operand.is_depth_major ? start * line : quotient(start, line / unit) * tile.box_bytes();
    const int deeper = operand.is_depth_major ? k * unit / line * tile.box_bytes() + k * unit % line : k * line;
    const Expr stage = slot_of(tile, mma.earlier.contains(tile.ring)) * tile.stage_bytes();
    return {shared_address(stage + along + tile.offset), deeper, line, tile.box_bytes(), operand.is_depth_major};
  }

  void multiply(Sequence& sequence, const Mma& mma) const {
    const int deep = program_.fragment_depth();
    std::map<std::string, std::vector<std::vector<Expr>>> in_registers;
    for (const Mma::Product& product : mma.products) {
      const std::string& tile = product.rows.tile;
      if ((converts_ || !program_.find_shared(tile)) && !in_registers.contains(tile))
        in_registers[tile] = fragments_.load_rows(sequence, product.rows, mma.first, mma.depth, mma.fragment);
      if (mma.overwrites && mma.only_first_of.empty() && mma.fragment == kAllFragments)
        sequence << fragments_.set_all(product.sums, isa::arbitrary(fragments_.all_of(product.sums).type()));
    }
    for (auto& [tile, fragments] : in_registers) {
      for (std::vector<Expr>& registers : fragments) {
        if (registers.empty()) continue;
        const Expr all = hi::Shuffle::make_concat(registers);
        registers = {sequence.let("operands", converts_ ? isa::pinned(all) : all)};
      }
    }
    sequence << isa::begin_wgmmas();
    for (int k = mma.first; k < mma.first + mma.depth; k += deep) {
      const bool overwrites = mma.overwrites && k == mma.first;
      const Expr adds = !overwrites ? 1 : mma.only_first_of.empty() ? 0 : variable(mma.only_first_of);
      for (const Mma::Product& product : mma.products) {
        const int columns = program_.registers.at(product.sums).columns;
        for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
          if (!mma.takes(fragment)) continue;
          std::variant<Expr, isa::Matrix> rows;
          if (const auto held = in_registers.find(product.rows.tile); held != in_registers.end()) {
            rows = hi::Shuffle::make_slice(held->second[fragment][0], (k - mma.first) / deep * 4, 1, 4);
          } else {
            rows = matrix(mma, product.rows, (warpgroup() * program_.fragments() + fragment) * kWarpgroupRows, k);
          }
          const Expr index = run_of(mma.fragment == fragment ? 0 : fragment * columns / 2, columns / 2);
          const Expr sums =
              isa::wgmma(shape_of(program_, product, columns), load(program_.sum_type(), product.sums, index), rows,
                         matrix(mma, product.columns, 0, k), adds);
          sequence << store(product.sums, sums, index);
        }
      }
    }
    sequence << isa::commit_wgmmas();
  }

  const Barriers& barriers_;
  bool converts_;
  std::set<std::string> sums_;
};

}  // namespace

Stmt hopper_block(const TileProgram& program, const TaskOrder& order, Symbols& symbols, LoweredKernel& out) {
  const Barriers barriers(program, out.shared);
  const int warpgroups = program.warpgroups;
  const int warps = kWarpsInGroup * warpgroups;
  const int registers = program.directives.registers;
  const bool trades_registers = registers > registers_for(warps + program.loading_warps());
  out.threads = program.threads() + (trades_registers ? kWarpgroupThreads : program.loading_warps() * kWarpSize);
  out.blocks_per_processor = resident_blocks(warpgroups, registers, out.shared.bytes, program.loading_warps());

  const Expr loads = program.loading_warps() > 1 ? hi::const_true() : variable(kWarpNumber) == warps;
  Sequence loader;
  Sequence multipliers;
  if (trades_registers && program.loading_warps() > 1) {
    const int taken = (registers + 7) / 8 * 8;
    loader << isa::lower_register_limit(registers_for(warps + kWarpsInGroup) * (warpgroups + 1) - taken * warpgroups);
    multipliers << isa::raise_register_limit(taken);
  } else if (trades_registers) {
    const bool is_frugal = registers > most_registers(warpgroups, true);
    loader << isa::lower_register_limit(loader_registers(warpgroups, is_frugal));
    multipliers << isa::raise_register_limit(most_registers(warpgroups, true, is_frugal));
  }
  loader << when(loads, load_rings(program, order, barriers, symbols)) << sync_warp();
  const bool ping_pong = program.directives.ping_pong;
  if (ping_pong) multipliers << when(warpgroup() == warpgroups - 1, yield_tensor_cores(warpgroups));
  multipliers << await_predecessor() << HopperMultipliers(program, barriers, symbols, out.shared).build(order);
  if (ping_pong) multipliers << when(warpgroup() == 0, await_tensor_cores());
  if (program.parts.blocks > 1) {
    loader << cluster_arrive(false) << cluster_wait();
    // No block may leave while another can still read its sums.
    multipliers << isa::finish_loads();
    for (Sequence* role : {&loader, &multipliers}) *role << cluster_arrive(false) << cluster_wait();
  }

  Sequence block;
  block << when(variable(kWarpNumber) == 0, when(isa::is_elected(), barriers.set_up())) << sync_block();
  if (program.multicast.blocks > 1) block << cluster_arrive(false) << cluster_wait();
  return (block << when(variable(kWarpNumber) >= warps, loader.done(), multipliers.done())).done();
}

}  // namespace tilewright::tensorize
