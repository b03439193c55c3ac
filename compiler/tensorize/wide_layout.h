// Which sums a thread holds, where warps take both operands of a product of wide floats through their registers.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// A warp's threads form 8 groups of 4 members. A group shares its rows, and a member's number picks its columns. Each
// thread's rows and columns come in runs of neighbours, which the groups and the members take in turn.
class WideLayout {
 public:
  explicit WideLayout(const TileProgram& program);

  struct Side {
    int count;  // That a thread holds.
    int run;
    int sharers;
    Expr start;  // Of the warp.
    Expr own;    // The thread's number among the sharers.

    Expr first() const { return start + own * run; }
    // From the first.
    template <typename Number>
    Number distance(const Number& number) const {
      return number / run * (run * sharers) + number % run;
    }
  };

  // These take the numbers that `Fragments` gives to registers.
  Expr row(const Expr& fragment, const Expr& lower, const Expr& eight) const;
  Expr column(const Expr& eight) const;
  // The register with a thread's sum, by its numbers along each side.
  int register_of(int row, int column) const;

  Side rows;
  Side columns;

 private:
  int fragments_;
  int fold_;
};

}  // namespace tilewright::tensorize
