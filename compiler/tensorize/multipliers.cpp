#include "compiler/tensorize/multipliers.h"

#include "compiler/tensorize/cursor.h"
#include "compiler/tensorize/handover.h"

namespace tilewright::tensorize {

Stmt emit_loop(const Loop& loop, const std::function<Stmt(const Operations&)>& emit) {
  Sequence sequence;
  const Expr count = sequence.let("count", loop.count);
  Sequence taken;
  taken << hi::LetStmt::make(loop.slice, 0, emit(loop.before));
  taken << hi::For::make(loop.slice, loop.first, count - loop.first, hi::ForType::Serial, Halide::Partition::Never,
                         Halide::DeviceAPI::None, emit(loop.body));
  taken << hi::LetStmt::make(loop.slice, count, emit(loop.after));
  return (sequence << when(count > 0, taken.done(), emit(loop.otherwise))).done();
}

Stmt compute_line(Sequence& before, const SharedTile& tile, const Expr& slot, const Expr& thread, int threads) {
  Sequence sequence;
  std::vector<Expr> values;
  for (int first = 0; first < tile.length; first += threads)
    values.push_back(before.let("value", hi::substitute(kColumn, first + thread, tile.value)));
  const Expr start = quotient(tile.byte(slot, 0, 0), tile.value.type().bytes());
  for (int first = 0; first < tile.length; first += threads)
    sequence << when(first + thread < tile.length, store(kRings, values[first / threads], start + first + thread));
  return sequence.done();
}

Multipliers::Multipliers(const TileProgram& program, Symbols& symbols, SharedMemory& shared)
    : program_(program), symbols_(symbols), fragments_(program), elements_(program, fragments_, symbols, shared) {
  for_each_operation<Store>(program.body, [&](const Store& store) {
    epilogues_.emplace_back(&store, Epilogue(program, store, fragments_, symbols, shared));
  });
}

Stmt Multipliers::build(const TaskOrder& order) {
  Sequence task;
  for (const auto& [store, epilogue] : epilogues_) task << epilogue.prefetch();
  task << emit(program_.body);
  Stmt tasks = RingCursor::around(program_.rings, order.for_each(fragments_.with_registers(task.done())));
  for (const auto& [store, epilogue] : epilogues_) tasks = epilogue.around(tasks);
  if (!program_.preamble.defined()) return tasks;
  return hi::Block::make({program_.preamble, isa::barrier_sync(isa::kMultipliersBarrier, program_.threads()), tasks});
}

Stmt Multipliers::emit(const Operations& operations) {
  Sequence sequence;
  for (const Operation& operation : operations) add(sequence, operation);
  return sequence.done();
}

void Multipliers::add(Sequence& sequence, const Operation& operation) {
  if (const Define* define = operation.as<Define>()) sequence.let_exactly(define->name, define->value);
  if (const Map* map = operation.as<Map>()) sequence << elements_.map(*map);
  if (const Reduce* reduce = operation.as<Reduce>()) sequence << elements_.reduce(*reduce);
  if (const Combine* combine = operation.as<Combine>()) sequence << elements_.combine(*combine);
  for (const auto& [own, epilogue] : epilogues_) {
    if (own == operation.as<Store>()) sequence << finish(epilogue);
  }
}

Stmt Multipliers::finish(const Epilogue& epilogue) {
  if (!program_.directives.stream) return epilogue.store_tile();
  const Stmt take_over = take_over_sums(program_, TaskOrder::forerunners(), symbols_);
  return when(TaskOrder::finishes_tile(), hi::Block::make(take_over, epilogue.store_tile()),
              hand_over_sums(program_, symbols_));
}

Stmt Multipliers::store_more() const {
  Sequence sequence;
  for (const auto& [store, epilogue] : epilogues_) sequence << epilogue.store_more();
  return sequence.done();
}

}  // namespace tilewright::tensorize
