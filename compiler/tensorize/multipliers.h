// The program of the multiplying threads, as far as it is the same for all tensor cores.
#pragma once

#include "compiler/tensorize/epilogue.h"
#include "compiler/tensorize/task_order.h"

namespace tilewright::tensorize {

// A loop's parts in their places, each as `emit` makes it.
Stmt emit_loop(const Loop& loop, const std::function<Stmt(const Operations&)>& emit);

// The threads numbered `thread`, of so many, compute a shared tile of one line.
// Its values are found in `before`, so that what they read is loaded together, and ahead of any wait.
Stmt compute_line(Sequence& before, const SharedTile& tile, const Expr& slot, const Expr& thread, int threads);

class Multipliers {
 public:
  Multipliers(const TileProgram& program, Symbols& symbols, SharedMemory& shared);
  virtual ~Multipliers() = default;

  Stmt build(const TaskOrder& order);

 protected:
  Stmt emit(const Operations& operations);
  // Adds one operation. Those that depend on the tensor cores are left to an override.
  virtual void add(Sequence& sequence, const Operation& operation);
  Stmt store_more() const;

  const TileProgram& program_;
  Symbols& symbols_;
  Fragments fragments_;

 private:
  Stmt finish(const Epilogue& epilogue);

  Elements elements_;
  std::vector<std::pair<const Store*, Epilogue>> epilogues_;
};

}  // namespace tilewright::tensorize
