#include "compiler/tensorize/loader.h"

#include "compiler/tensorize/cursor.h"
#include "compiler/tensorize/head_start.h"
#include "compiler/tensorize/hints.h"
#include "compiler/tensorize/multipliers.h"
#include "compiler/tensorize/thread_copies.h"

namespace tilewright::tensorize {
namespace {

constexpr const char* kLandedParity = "landed_parity";

// Otherwise one thread does it all.
bool needs_warp(const SharedTile& tile) { return tile.is_gathered() || tile.value.defined() || tile.is_live.defined(); }

Expr is_live(const SharedTile& tile, const Expr& line) { return hi::substitute(kRow, line, tile.is_live); }

Expr loading_thread() { return remainder(thread_number(), kWarpgroupThreads); }

class Loader {
 public:
  Loader(const TileProgram& program, const TaskOrder& order, const Barriers& barriers, Symbols& symbols)
      : program_(program),
        order_(order),
        barriers_(barriers),
        symbols_(symbols),
        copies_(program, symbols),
        head_start_(HeadStart::of(program, order, barriers, symbols)),
        is_warp_(program.loading_warps() > 1 || std::ranges::any_of(program.tiles, needs_warp)) {}

  Stmt build() {
    const Stmt tasks = order_.for_each(emit(program_.body));
    Sequence sequence;
    copies_.prepare(sequence);
    sequence << store(kLandedParity, 0, 0) << (head_start_ ? head_start_->around(tasks) : after_predecessor(tasks));
    if (program_.loading_warps() > 1) sequence << isa::commit_copies() << isa::await_copies(0);
    // The block must outlive the last arrivals at its barriers from the rest of its cluster.
    for (int ring = 0; program_.multicast.blocks > 1 && ring < std::ssize(program_.rings); ++ring) {
      sequence << repeat("drained", program_.rings[ring].stages,
                         hi::Block::make(await_empty(ring), cursor_of(ring).advance()));
    }
    const Stmt all =
        RingCursor::around(program_.rings, in_registers(kLandedParity, Halide::Int(32), 1, sequence.done()));
    return is_warp_ ? all : when(isa::is_elected(), all);
  }

 private:
  RingCursor cursor_of(int ring) const { return {ring, program_.rings[ring].stages}; }
  Stmt once(const Stmt& body) const { return is_warp_ ? when(isa::is_elected(), body) : body; }
  Stmt await_empty(int ring) const {
    return isa::mbarrier_wait(barriers_.empty(ring, cursor_of(ring).next()), cursor_of(ring).parity() ^ 1);
  }

  Stmt after_predecessor(const Stmt& tasks) const {
    if (program_.directives.warm_slices == 0) return hi::Block::make({await_predecessor(), admit_successor(), tasks});
    // The next kernel's hints then fill the gap that this one's last loads leave.
    const Stmt hints = order_.for_first(hint_first_slices(program_, symbols_, is_warp_));
    return hi::Block::make({hints, await_predecessor(), tasks, admit_successor()});
  }

  Stmt emit(const Operations& operations, const std::string& slice = "") {
    Sequence sequence;
    for (const Operation& operation : operations) {
      if (const Define* define = operation.as<Define>()) sequence.let_exactly(define->name, define->value);
      if (const Loop* loop = operation.as<Loop>()) sequence << run(*loop, tiles_);
      if (const Acquire* acquire = operation.as<Acquire>()) {
        const Stmt filled = fill(acquire->ring);
        sequence << (acquire->is_late ? hi::LetStmt::make(slice, variable(slice) - 1, filled) : filled)
                 << cursor_of(acquire->ring).advance();
      }
    }
    return sequence.done();
  }

  // Within it, threads find in registers what data says about the lines of `tiles`.
  Stmt run(const Loop& loop, std::span<SharedTile> tiles) {
    if (tiles.empty()) return emit_loop(loop, [&](const Operations& part) { return emit(part, loop.slice); });
    return with_line_reads_before(tiles[0], loop.slice, loading_thread(), kWarpgroupThreads, symbols_,
                                  [&] { return run(loop, tiles.subspan(1)); });
  }

  Stmt fill(int ring) {
    Sequence sequence;
    const Expr slot = sequence.let("slot", cursor_of(ring).next());
    if (head_start_) return (sequence << head_start_->fill(slot, await_empty(ring))).done();
    if (program_.is_filled_by_threads(ring)) return (sequence << await_empty(ring) << fill_together(ring, slot)).done();

    // A slot with lines to clear is not yet full when its copies have landed.
    Expr is_whole = hi::const_true();
    Sequence clearing;
    for (const std::string& name : program_.rings[ring].tiles) {
      const SharedTile& tile = program_.shared(name);
      if (!tile.is_live.defined()) continue;
      Expr own = hi::const_true();
      for (int first = 0; first < tile.lines; first += kWarpSize)
        own = own && is_live(tile, Halide::min(first + lane_number(), tile.lines - 1));
      is_whole = is_whole && sequence.let("is_whole", isa::in_all_lanes(own));
      clearing << clear_dead_lines(tile, slot);
    }
    const Expr full = barriers_.full(ring, slot);
    const Expr barrier =
        hi::is_const_one(is_whole) ? full : sequence.let("barrier", select(is_whole, full, barriers_.landed()));

    Sequence copies;
    Sequence computations;
    for (const std::string& name : program_.rings[ring].tiles) {
      const SharedTile& tile = program_.shared(name);
      if (tile.value.defined()) {
        computations << compute_line(sequence, tile, slot, lane_number(), kWarpSize);
      } else {
        copies << (tile.is_gathered() ? gather(sequence, tile, slot, barrier)
                                      : once(copies_.copy(tile, slot, barrier)));
      }
    }
    const Stmt arrive = once(isa::mbarrier_arrive_expecting(barrier, copies_.bytes_of(program_.rings[ring])));
    sequence << await_empty(ring);
    if (!is_warp_) return (sequence << arrive << copies.done()).done();
    sequence << sync_warp() << copies.done() << computations.done() << sync_warp() << arrive;
    if (barriers_.counts_lanes(ring)) sequence << when(!isa::is_elected(), isa::mbarrier_arrive(full));
    if (hi::is_const_one(is_whole)) return sequence.done();
    const Expr parity = load(Halide::Int(32), kLandedParity, 0);
    const Stmt finish =
        hi::Block::make({isa::mbarrier_wait(barriers_.landed(), parity), store(kLandedParity, parity ^ 1, 0),
                         clearing.done(), isa::publish_to_async(), sync_warp(), once(isa::mbarrier_arrive(full))});
    return (sequence << when(!is_whole, finish)).done();
  }

  // For a whole warpgroup, whose first warp also starts the copy engine.
  Stmt fill_together(int ring, const Expr& slot) {
    const Expr full = barriers_.full(ring, slot);
    Sequence boxes;
    Sequence own;
    boxes << isa::mbarrier_arrive_expecting(full, copies_.bytes_of(program_.rings[ring]));
    for (const std::string& name : program_.rings[ring].tiles) {
      const SharedTile& tile = *std::ranges::find(tiles_, name, &SharedTile::name);
      if (tile.load.is_by_threads()) {
        own << fill_by_threads(tile, slot, loading_thread(), kWarpgroupThreads, symbols_);
      } else {
        boxes << copies_.copy(tile, slot, full);
      }
    }
    if (program_.has_route(ring, TileLoad::Vectors)) own << isa::arrive_after_copies(full);
    if (program_.has_route(ring, TileLoad::Elements)) own << isa::mbarrier_arrive(full);
    const Expr is_first = variable(kWarpNumber) == kWarpsInGroup * program_.warpgroups;
    return hi::Block::make({when(is_first, once(boxes.done())), sync_warp(), own.done()});
  }

  // Each lane copies runs of its own. Their places, which may come from data, are found in `before`.
  Stmt gather(Sequence& before, const SharedTile& tile, const Expr& slot, const Expr& barrier) const {
    Sequence copies;
    for (int first = 0; first < tile.lines; first += kWarpSize * tile.run) {
      const Expr line = first + lane_number() * tile.run;
      SharedTile found = tile;
      for (Expr& coordinate : found.origin) coordinate = before.let("place", hi::substitute(kRow, line, coordinate));
      copies << when(line < tile.lines, copies_.copy(tile, copies_.boxes(found, line), line, slot, barrier));
    }
    return copies.done();
  }

  static Stmt clear_dead_lines(const SharedTile& tile, const Expr& slot) {
    constexpr int kWords = kVectorBytes / 4;
    const Expr line = variable("round") * kWarpSize + lane_number();
    const Expr first = quotient(tile.byte(slot, line, variable("chunk") * kVectorBytes), 4);
    const Stmt clear = store(kRings, hi::make_zero(Halide::UInt(32, kWords)), run_of(first, kWords), kWords);
    return repeat(
        "round", (tile.lines + kWarpSize - 1) / kWarpSize,
        when(line < tile.lines && !is_live(tile, line), repeat("chunk", tile.row_bytes() / kVectorBytes, clear)));
  }

  const TileProgram& program_;
  const TaskOrder& order_;
  const Barriers& barriers_;
  Symbols& symbols_;
  TmaCopies copies_;
  std::optional<HeadStart> head_start_;
  bool is_warp_;
  std::vector<SharedTile> tiles_ = program_.tiles;
};

}  // namespace

Stmt load_rings(const TileProgram& program, const TaskOrder& order, const Barriers& barriers, Symbols& symbols) {
  return Loader(program, order, barriers, symbols).build();
}

}  // namespace tilewright::tensorize
