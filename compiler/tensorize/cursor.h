// A thread's position in a ring, in registers.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

class RingCursor {
 public:
  RingCursor(int ring, int stages) : name_("cursor." + std::to_string(ring)), stages_(stages) {}

  // The slot that `advance` will take, and the parity of the times that the ring has gone round before it.
  Expr next() const { return stages_ == 1 ? 0 : field(kNext); }
  Expr parity() const { return field(kParity); }
  // The slot last taken, and the one before it.
  Expr slot() const { return stages_ == 1 ? 0 : field(kSlot); }
  Expr earlier() const { return Halide::select(slot() == 0, stages_, slot()) - 1; }

  Stmt advance() const;
  // `body`, with a cursor at the start of each ring.
  static Stmt around(const std::vector<Ring>& rings, const Stmt& body);

 private:
  enum Field { kNext, kParity, kSlot, kFields };

  Expr field(int which) const { return load(Halide::Int(32), name_, which); }

  std::string name_;
  int stages_;
};

}  // namespace tilewright::tensorize
