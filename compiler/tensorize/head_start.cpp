#include "compiler/tensorize/head_start.h"

namespace tilewright::tensorize {
namespace {

// The slots whose early tiles were loaded ahead, and that still lack the others.
constexpr const char* kAhead = "ahead";
Expr ahead() { return load(Halide::Int(32), kAhead, 0); }

bool has_fixed_place(const SharedTile& tile) {
  return std::ranges::all_of(tile.origin, [](const Expr& coordinate) { return reads_in(coordinate).empty(); });
}

}  // namespace

std::optional<HeadStart> HeadStart::of(const TileProgram& program, const TaskOrder& order, const Barriers& barriers,
                                       Symbols& symbols) {
  const Loop* loop = program.body[0].as<Loop>();
  if (!loop || program.rings.size() > 1 || !loop->body[0].as<Acquire>() || program.loading_warps() > 1)
    return std::nullopt;
  return HeadStart(program, *loop, order, barriers, symbols);
}

bool HeadStart::is_early(const SharedTile& tile) const {
  return symbols_.program().tensor(tile.tensor).role == ir::Role::Const && has_fixed_place(tile);
}

Stmt HeadStart::copies(const Expr& slot, bool early) const {
  Sequence sequence;
  for (const SharedTile& tile : program_.tiles) {
    if (is_early(tile) == early) sequence << copies_.copy(tile, slot, barriers_.full(0, slot));
  }
  return sequence.done();
}

Stmt HeadStart::start(const Expr& slot) const {
  return hi::Block::make(isa::mbarrier_arrive_expecting(barriers_.full(0, slot), copies_.bytes_of(program_.rings[0])),
                         copies(slot, true));
}

Stmt HeadStart::fill(const Expr& slot, const Stmt& await_empty) const {
  Sequence sequence;
  sequence << when(ahead() > 0, store(kAhead, ahead() - 1, 0), hi::Block::make(await_empty, start(slot)))
           << copies(slot, false);
  if (program_.directives.lead_bytes > 0)
    sequence << when(variable(loop_.slice) == Halide::max(loop_.count - variable("lead"), 0), admit_successor());
  return sequence.done();
}

Stmt HeadStart::around(const Stmt& tasks) const {
  const TensorCoreDirectives& directives = program_.directives;
  // With the caller's promise, the `const` tiles of a whole ring are loaded before the previous kernel has finished.
  const bool has_early = std::ranges::any_of(program_.tiles, [&](const SharedTile& tile) { return is_early(tile); });
  const Expr promised =
      has_early ? symbols_.formula("prefetch_const", plan::Formula::leaf(plan::Formula::Kind::PrefetchConst)) : 0;
  const bool warms = directives.warm_bytes > 0;
  Sequence early;
  early << store(kAhead, Halide::clamp(loop_.count, 0, promised * program_.rings[0].stages), 0)
        << repeat(loop_.slice, ahead(), start(variable(loop_.slice)));
  if (warms) early << warm(ahead());

  Sequence sequence;
  sequence << store(kAhead, 0, 0) << order_.for_first(early.done()) << await_predecessor();
  if (!warms) sequence << admit_successor();
  if (directives.lead_bytes > 0) sequence.let_exactly("lead", slices_in(directives.lead_bytes));
  sequence << tasks;
  // The next kernel's early fetches then fill the gap that this one's last ones leave.
  if (warms) sequence << admit_successor();
  return in_registers(kAhead, Halide::Int(32), 1, sequence.done());
}

Expr HeadStart::slices_in(int total) const {
  Expr bytes = 0;
  for (const SharedTile& tile : program_.tiles) {
    if (has_fixed_place(tile)) bytes += Halide::select(copies_.is_read_once(tile), tile.stage_bytes(), 0);
  }
  using plan::Formula;
  const Formula together =
      Formula::binary(Formula::Kind::Min, order_.clusters(), Formula::leaf(Formula::Kind::ResidentClusters));
  const Expr own = quotient(total / program_.cluster(), symbols_.formula("together", together));
  return quotient(own + bytes / 2, Halide::max(bytes, 1));
}

// The L2 cache is coherent, so a hint to it is safe whatever the previous kernel writes.
// The hinted slices are spread over the task: device memory would idle during a run of hits.
Stmt HeadStart::warm(const Expr& first) const {
  Sequence hints;
  for (const SharedTile& tile : program_.tiles) {
    if (!has_fixed_place(tile)) continue;
    for (const isa::Box& box : copies_.boxes(tile, copies_.first_line(tile)))
      hints << when(copies_.is_read_once(tile), isa::tma_prefetch(box));
  }

  Sequence all;
  const Expr slices = all.let("unloaded", Halide::max(loop_.count - first, 0));
  const Expr count = all.let("hints", Halide::min(slices_in(program_.directives.warm_bytes), slices));
  // In sixteenths of a slice.
  const Expr gap = all.let("gap", quotient(slices * 16, Halide::max(count, 1)));
  const Expr slice = first + quotient(variable("hint") * gap, 16);
  return (all << repeat("hint", count, hi::LetStmt::make(loop_.slice, slice, hints.done()))).done();
}

}  // namespace tilewright::tensorize
