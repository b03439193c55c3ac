// The mbarriers between a Hopper block's loading warp and its multiplying warps.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

class Barriers {
 public:
  Barriers(const TileProgram& program, SharedMemory& shared);

  Expr full(int ring, const Expr& slot) const { return at(firsts_[ring] + slot); }
  Expr empty(int ring, const Expr& slot) const { return full(ring, slot + program_.rings[ring].stages); }
  // For copies that the loading warp awaits itself.
  Expr landed() const { return at(firsts_.back()); }

  // Where plain stores fill part of a slot, each lane arrives for its own accesses. One lane could do so for its warp,
  // but compute-sanitizer does not follow that.
  bool counts_lanes(int ring) const;

  // For one thread.
  Stmt set_up() const;
  // For each multiplying warp.
  Stmt release(int ring, const Expr& slot, const Expr& condition) const;

 private:
  Expr at(const Expr& number) const { return shared_address(offset_ + number * isa::kMbarrierBytes); }

  const TileProgram& program_;
  std::vector<int> firsts_ = {0};  // Of each ring, and then of what follows.
  bool clears_lines_;
  int offset_ = 0;
};

}  // namespace tilewright::tensorize
