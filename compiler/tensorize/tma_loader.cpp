// The loading thread of a Hopper block.
#include <fmt/format.h>

#include "compiler/tensorize/limits.h"
#include "compiler/tensorize/pipelines.h"

namespace tilewright::tensorize {
namespace {

class TmaLoader {
 public:
  TmaLoader(const ProductNest& nest, const Barriers& barriers, Symbols& symbols)
      : nest_(nest), barriers_(barriers), symbols_(symbols) {}

  Stmt build(const TileOrder& order) {
    const RingCursor cursor(nest_.stages);
    const Expr taken = variable("taken");
    const Expr steps = TileOrder::steps();
    Sequence sequence;
    for (const Tile& tile : nest_.tiles) sequence << ptx("prefetch.tensormap [$0];", {map_of(tile)});
    sequence.let_exactly("evict_first", ptx(Instruction::Pure, Halide::UInt(64),
                                            "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;", {}));

    // With the caller's promise, the first lap of `const` tiles is loaded before the previous kernel has finished.
    const bool has_early = std::ranges::any_of(nest_.tiles, [&](const Tile& tile) { return is_early(tile); });
    const Expr promised =
        has_early ? symbols_.formula("prefetch_const", plan::Formula::leaf(plan::Formula::Kind::PrefetchConst)) : 0;
    const Expr ahead = load(Halide::Int(32), "ahead", 0);
    Sequence early;
    early << store("ahead", Halide::clamp(steps, 0, promised * nest_.stages), 0)
          << repeat("taken", ahead, order.at_step(taken, start_stage(taken)));
    const bool warms = nest_.directives.warm_bytes > 0;
    if (warms) early << warm(order, ahead);
    sequence << store("ahead", 0, 0) << order.for_first(early.done()) << await_predecessor();
    if (!warms) sequence << admit_successor();

    Sequence stage;
    const Expr slot = stage.let("slot", cursor.slot());
    stage << when(ahead > 0, store("ahead", ahead - 1, 0),
                  hi::Block::make(Barriers::wait(barriers_.empty(slot), cursor.lap() ^ 1), start_stage(slot)))
          << copies(slot, false) << cursor.advance();
    Sequence laps;
    if (const int lead = nest_.directives.lead_bytes; lead > 0)
      stage << when(taken == Halide::max(steps - laps.let("lead", steps_in(lead, order)), 0), admit_successor());
    laps << order.for_each(repeat("taken", steps, order.at_step(taken, stage.done())));
    // The next kernel's early fetches then fill the gap that this one's last ones leave.
    if (warms) laps << admit_successor();
    // The block must outlive its peers' last arrivals at its barriers.
    const Stmt drain =
        hi::Block::make(Barriers::wait(barriers_.empty(cursor.slot()), cursor.lap() ^ 1), cursor.advance());
    if (nest_.peers > 1) laps << repeat("drained", nest_.stages, drain);
    sequence << cursor.around(laps.done());
    return in_registers("ahead", Halide::Int(32), 1, sequence.done());
  }

 private:
  static bool has_fixed_place(const Tile& tile) {
    struct Finder : hi::IRGraphVisitor {
      using IRGraphVisitor::visit;
      void visit(const hi::Call*) override { found = true; }
      bool found = false;
    } finder;
    for (const Expr& coordinate : tile.origin) coordinate.accept(&finder);
    return !finder.found;
  }

  bool is_early(const Tile& tile) const {
    return symbols_.program().tensor(tile.tensor).role == ir::Role::Const && has_fixed_place(tile);
  }

  // Whether no later tile of results needs the same elements. A few tiles across the longer side run together.
  Expr is_read_once(const Tile& tile) const {
    const Expr& own = nest_.extents[tile.is_rows ? 0 : 1];
    const Expr& across = nest_.extents[tile.is_rows ? 1 : 0];
    const Expr has_one_user = across <= (tile.is_rows ? nest_.columns : nest_.rows);
    return has_one_user || (across <= kSkinnyExtent && across < own);
  }

  // Each of the blocks that share a tile loads some of its lines for all of them.
  int lines_loaded(const Tile& tile) const { return tile.lines() / (tile.is_multicast ? nest_.peers : 1); }
  Expr first_line(const Tile& tile) const {
    return tile.is_multicast ? variable(nest_.peer_loop) * lines_loaded(tile) : 0;
  }

  Expr map_of(const Tile& tile) {
    std::vector<int> box(tile.origin.size(), 1);
    box.back() = tile.line_bytes() / unit_bytes(tile.type);
    if (tile.line_axis() >= 0) box[tile.line_axis()] = lines_loaded(tile);
    return symbols_.tensor_map(tile.tensor, box, tile.is_operand() ? tile.line_bytes() : 0);
  }

  // The map, then the coordinates innermost first.
  std::vector<Expr> source(const Tile& tile, int box) {
    const std::vector<Expr> coordinates = coordinates_in(tile, first_line(tile), box * tile.line_bytes());
    return planning::joined({map_of(tile)}, std::vector(coordinates.rbegin(), coordinates.rend()));
  }

  Stmt start_stage(const Expr& slot) {
    int bytes = 0;
    for (const Tile& tile : nest_.tiles) bytes += tile.boxes() * tile.box_bytes();
    return hi::Block::make(
        ptx(fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {};", bytes), {barriers_.full(slot)}),
        copies(slot, true));
  }

  // Tiles that several blocks load take no cache policy: even `evict_normal` slows them by a tenth or more.
  Stmt copies(const Expr& slot, bool early) {
    Sequence sequence;
    for (const Tile& tile : nest_.tiles) {
      if (is_early(tile) != early) continue;
      const Stmt plain = copy(tile, slot, false);
      sequence << (nest_.directives.evicts_first ? when(is_read_once(tile), copy(tile, slot, true), plain) : plain);
    }
    return sequence.done();
  }

  Stmt copy(const Tile& tile, const Expr& slot, bool evicts_first) {
    const int rank = static_cast<int>(tile.origin.size());
    std::string qualifiers;
    std::string extra_text;
    std::vector<Expr> extras;
    const auto add = [&](const char* qualifier, const Expr& operand) {
      qualifiers += qualifier;
      extra_text += fmt::format(", ${}", 3 + rank + extras.size());
      extras.push_back(operand);
    };
    if (tile.is_multicast) {
      const Expr first_peer = Halide::cast<uint32_t>(variable(nest_.part_loop) * nest_.peers);
      add(".multicast::cluster", Halide::cast<uint16_t>(Expr((1U << nest_.peers) - 1) << first_peer));
    }
    if (evicts_first) add(".L2::cache_hint", variable("evict_first", Halide::UInt(64)));
    const std::string text = fmt::format(
        "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{} [$0], [$2, {}], [$1]{};", rank,
        qualifiers, operand_list(3, rank), extra_text);
    Sequence sequence;
    for (int box = 0; box < tile.boxes(); ++box) {
      const Expr to = shared_address(tile.offset + slot * tile.stage_bytes() + box * tile.box_bytes() +
                                     first_line(tile) * tile.line_bytes());
      sequence << ptx(text, planning::joined(planning::joined({to, barriers_.full(slot)}, source(tile, box)), extras));
    }
    return sequence.done();
  }

  // The steps in which the blocks that run together load so many bytes that are read once.
  Expr steps_in(int total, const TileOrder& order) {
    Expr bytes = 0;
    for (const Tile& tile : nest_.tiles) {
      if (has_fixed_place(tile)) bytes += Halide::select(is_read_once(tile), tile.stage_bytes(), 0);
    }
    using plan::Formula;
    const Formula together =
        Formula::binary(Formula::Kind::Min, order.clusters(), Formula::leaf(Formula::Kind::ResidentClusters));
    const Expr own = quotient(total / nest_.cluster(), symbols_.formula("together", together));
    return quotient(own + bytes / 2, Halide::max(bytes, 1));
  }

  // The L2 cache is coherent, so a hint to it is safe whatever the previous kernel writes.
  // The hinted steps are spread over the turn: device memory would idle during a run of hits.
  Stmt warm(const TileOrder& order, const Expr& first) {
    Sequence sequence;
    for (const Tile& tile : nest_.tiles) {
      const int rank = static_cast<int>(tile.origin.size());
      for (int box = 0; has_fixed_place(tile) && box < tile.boxes(); ++box) {
        sequence << when(is_read_once(tile), ptx(fmt::format("cp.async.bulk.prefetch.tensor.{}d.L2.global [$0, {}];",
                                                             rank, operand_list(1, rank)),
                                                 source(tile, box)));
      }
    }

    Sequence all;
    const Expr steps = all.let("unloaded", Halide::max(TileOrder::steps() - first, 0));
    const Expr count = all.let("hints", Halide::min(steps_in(nest_.directives.warm_bytes, order), steps));
    // In sixteenths of a step.
    const Expr gap = all.let("gap", quotient(steps * 16, Halide::max(count, 1)));
    return (all << repeat("hint", count, order.at_step(first + quotient(variable("hint") * gap, 16), sequence.done())))
        .done();
  }

  const ProductNest& nest_;
  const Barriers& barriers_;
  Symbols& symbols_;
};

}  // namespace

Stmt load_by_tma(const ProductNest& nest, const TileOrder& order, const Barriers& barriers, Symbols& symbols) {
  return TmaLoader(nest, barriers, symbols).build(order);
}

}  // namespace tilewright::tensorize
