#include "compiler/tensorize/cursor.h"

namespace tilewright::tensorize {

Stmt RingCursor::advance() const {
  Sequence sequence;
  const Expr wraps = sequence.let("wraps", next() == stages_ - 1);
  sequence << store(name_, next(), int{kSlot}) << store(name_, Halide::select(wraps, 0, next() + 1), int{kNext})
           << store(name_, parity() ^ Halide::cast<int>(wraps), int{kParity});
  return sequence.done();
}

Stmt RingCursor::around(const std::vector<Ring>& rings, const Stmt& body) {
  Stmt result = body;
  for (size_t ring = 0; ring < rings.size(); ++ring) {
    const std::string name = RingCursor(static_cast<int>(ring), rings[ring].stages).name_;
    const Stmt start = store(name, hi::make_zero(Halide::Int(32, kFields)), run_of(0, kFields));
    result = in_registers(name, Halide::Int(32), kFields, hi::Block::make(start, result));
  }
  return result;
}

}  // namespace tilewright::tensorize
