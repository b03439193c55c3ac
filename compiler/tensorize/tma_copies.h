// A shared tile's boxes, as the copy engine fetches them.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

class TmaCopies {
 public:
  TmaCopies(const TileProgram& program, Symbols& symbols) : program_(program), symbols_(symbols) {}

  // Comes before all copies.
  void prepare(Sequence& sequence) const;

  // The lines of one box. Each of the blocks that share a tile loads some of its lines for all of them. Where the lines
  // do not divide into whole swizzles, the blocks take turns to load all.
  int lines_in_box(const SharedTile& tile) const;
  Expr first_line(const SharedTile& tile) const;
  // The boxes that lie side by side from a line on.
  std::vector<isa::Box> boxes(const SharedTile& tile, const Expr& line) const;
  Stmt copy(const SharedTile& tile, const std::vector<isa::Box>& boxes, const Expr& line, const Expr& slot,
            const Expr& barrier) const;
  // This block's share of a tile that is not gathered.
  Stmt copy(const SharedTile& tile, const Expr& slot, const Expr& barrier) const;
  // What arrives in one slot.
  int bytes_of(const Ring& ring) const;

  // Whether no later task needs the same elements. A few tiles across the longer side run together.
  Expr is_read_once(const SharedTile& tile) const;

 private:
  bool is_split(const SharedTile& tile) const;
  Expr map_of(const SharedTile& tile) const;

  const TileProgram& program_;
  Symbols& symbols_;
};

}  // namespace tilewright::tensorize
