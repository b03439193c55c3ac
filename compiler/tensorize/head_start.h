// What the loading thread does for a lone product while the previous kernel ends, and for the next one likewise.
#pragma once

#include "compiler/tensorize/barriers.h"
#include "compiler/tensorize/task_order.h"
#include "compiler/tensorize/tma_copies.h"

namespace tilewright::tensorize {

class HeadStart {
 public:
  // Nothing unless the program's loads are all in one loop, with nothing before it.
  static std::optional<HeadStart> of(const TileProgram& program, const TaskOrder& order, const Barriers& barriers,
                                     Symbols& symbols);

  // `tasks`, between this kernel's early fetches and its leave for the next one's.
  Stmt around(const Stmt& tasks) const;
  // Fills a slot, given the wait for it to be empty. Some tiles of the first slots are on their way already.
  Stmt fill(const Expr& slot, const Stmt& await_empty) const;

 private:
  HeadStart(const TileProgram& program, const Loop& loop, const TaskOrder& order, const Barriers& barriers,
            Symbols& symbols)
      : program_(program),
        loop_(loop),
        order_(order),
        barriers_(barriers),
        symbols_(symbols),
        copies_(program, symbols) {}

  bool is_early(const SharedTile& tile) const;
  Stmt copies(const Expr& slot, bool early) const;
  Stmt start(const Expr& slot) const;
  // The slices in which the blocks that run together load so many bytes that are read once.
  Expr slices_in(int total) const;
  Stmt warm(const Expr& first) const;

  const TileProgram& program_;
  const Loop& loop_;
  const TaskOrder& order_;
  const Barriers& barriers_;
  Symbols& symbols_;
  TmaCopies copies_;
};

}  // namespace tilewright::tensorize
