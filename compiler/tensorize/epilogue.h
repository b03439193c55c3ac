// The nest's own writes, evaluated where the results are.
#pragma once

#include "compiler/tensorize/box_stores.h"

namespace tilewright::tensorize {

class Epilogue {
 public:
  Epilogue(const ProductNest& nest, const Fragments& fragments, Symbols& symbols, SharedMemory& shared);

  // The ring's memory, which the results take over where they go through shared memory.
  static int bytes_over_ring(const ProductNest& nest);

  // Starts bringing the vectors that the writes read, such as a bias, into the cache.
  Stmt prefetch();
  // For the multiplying threads, once the products have finished.
  Stmt store_tile();
  // While the next tile's products run.
  Stmt store_more() const { return boxes_ ? boxes_->send_next() : Stmt(); }
  // `tiles`, which has the calls above, and whatever remains to be stored after them.
  Stmt around(const Stmt& tiles) const;

 private:
  // `width` neighbouring results from (row, column) of the tile on.
  struct Run {
    Expr row;
    Expr column;
    int width;
    bool along_rows;
  };

  Stmt at(const Run& run, const Stmt& body);
  // Evaluates every write's value into the registers from `place` on, given each product's sums.
  Stmt evaluate(const Run& run, const std::vector<Expr>& sums, const Expr& place);
  Stmt write(const Run& run, const Expr& place);
  Stmt with_values(int count, const Stmt& body) const;

  std::pair<Run, std::vector<Expr>> pair_in_fragment(const Expr& fragment, const Expr& pair, bool along_rows) const;
  Stmt through_shared();
  Stmt directly();
  Stmt by_tma();

  const ProductNest& nest_;
  const Fragments& fragments_;
  Symbols& symbols_;
  SharedMemory& shared_;
  std::optional<BoxStores> boxes_;
};

// The multiplying threads meet.
Stmt sync_multipliers(const ProductNest& nest);

}  // namespace tilewright::tensorize
