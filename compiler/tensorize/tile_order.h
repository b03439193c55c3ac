// Which tiles a cluster of blocks takes, in what order, and which of their steps along k.
#pragma once

#include "compiler/tensorize/product_nest.h"

namespace tilewright::tensorize {

// A turn is a run of one tile's steps: all of them, unless the product is streamed. Then the steps of the tiles that
// would leave a wave partly empty are dealt out evenly, and a cluster takes its share from the last tile to the first.
// So it hands over the sums of a tile that it cannot finish before it waits for any itself.
class TileOrder {
 public:
  TileOrder(const ProductNest& nest, bool persists, Symbols& symbols);

  const plan::Formula& clusters() const { return clusters_; }
  // `body` in each turn, with the loops over tiles defined.
  Stmt for_each(const Stmt& body) const;
  Stmt for_first(const Stmt& body) const;

  // These hold within a turn.
  static Expr steps() { return variable("steps"); }
  // `body` with the nest's loop over steps at the turn's step `number`.
  Stmt at_step(const Expr& number, const Stmt& body) const;
  static Expr finishes_tile() { return variable("finishes", Halide::Bool()); }
  // How many of the clusters just before this one took earlier steps of the tile.
  static Expr forerunners() { return variable("forerunners"); }

 private:
  Stmt at(const Expr& number, const Stmt& body) const;
  Stmt in_turns(const Expr& most, const Stmt& body) const;
  Stmt in_streamed_turns(const Expr& most, const Stmt& body) const;

  const ProductNest& nest_;
  Expr own_;
  Expr tiles_ = 1;
  Expr stride_;  // Undefined where each cluster takes one tile.
  plan::Formula clusters_;
};

}  // namespace tilewright::tensorize
