#include "compiler/tensorize/hints.h"

#include "compiler/tensorize/fragments.h"
#include "compiler/tensorize/tma_copies.h"

namespace tilewright::tensorize {
namespace {

// An ordinary load could leave a stale line in the multiprocessor's own cache, for the task itself to find.
class ReadPastCache : public hi::IRMutator {
 public:
  explicit ReadPastCache(Symbols& symbols) : symbols_(symbols) {}

 private:
  using IRMutator::visit;

  Expr visit(const hi::Call* op) override {
    const Expr mutated = IRMutator::visit(op);
    const auto read = as_read(mutated);
    if (!read) return mutated;
    const int tensor = symbols_.tensor_named(read->tensor);
    if (!op->type.is_int() || op->type.bits() < 32) return hi::make_zero(op->type);
    const std::vector<Expr> shape = symbols_.shape(tensor);
    Expr inside = hi::const_true();
    for (size_t axis = 0; axis < shape.size(); ++axis)
      inside = inside && read->coordinates[axis] >= 0 && read->coordinates[axis] < shape[axis];
    const Expr address = variable(symbols_.memory(tensor), Halide::Int(64)) +
                         symbols_.offset(tensor, read->coordinates) * op->type.bytes();
    return hi::Call::make(op->type, hi::Call::if_then_else,
                          {inside, isa::load_volatile(op->type, address), hi::make_zero(op->type)},
                          hi::Call::PureIntrinsic);
  }

  Symbols& symbols_;
};

}  // namespace

Stmt hint_first_slices(const TileProgram& program, Symbols& symbols, bool is_warp) {
  const int threads = is_warp ? kWarpSize : 1;
  const TmaCopies copies(program, symbols);
  Sequence sequence;
  for (const Operation& operation : program.body) {
    if (const Define* define = operation.as<Define>()) sequence.let_exactly(define->name, define->value);
    const Loop* loop = operation.as<Loop>();
    if (!loop) continue;
    const Expr slices = sequence.let("slices", Halide::clamp(loop->count, 0, program.directives.warm_slices));
    for (const Operation& inner : loop->body) {
      if (!inner.as<Acquire>()) continue;
      for (const std::string& name : program.rings[inner.as<Acquire>()->ring].tiles) {
        const SharedTile& tile = program.shared(name);
        if (tile.tensor < 0) continue;
        const int runs = tile.is_gathered() ? tile.lines / tile.run : 1;
        const Expr number = variable("round") * threads + (is_warp ? lane_number() : 0);
        Sequence hints;
        hints.let_exactly(loop->slice, quotient(number, runs));
        for (const isa::Box& box : copies.boxes(tile, copies.first_line(tile) + remainder(number, runs) * tile.run))
          hints << isa::tma_prefetch(box);
        sequence << repeat("round", quotient(slices * runs + (threads - 1), threads),
                           when(number < slices * runs, hints.done()));
      }
    }
    break;
  }
  return ReadPastCache(symbols).mutate(sequence.done());
}

}  // namespace tilewright::tensorize
