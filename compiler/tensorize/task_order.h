// Which tasks a cluster of blocks takes, and in what order.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// A task is all the slices of one tile of results, unless a product is streamed. Then the slices of the tiles that
// would leave a wave partly empty are dealt out evenly, and a cluster takes its share from the last tile to the first.
// So it hands over the sums of a tile that it cannot finish before it waits for any itself.
class TaskOrder {
 public:
  // Makes the program's loop run over a task's share of its slices.
  static void stream(TileProgram& program);

  TaskOrder(const TileProgram& program, Symbols& symbols);

  // An extent from data must be a minimum with its bound, for which they are launched.
  const plan::Formula& clusters() const { return clusters_; }
  // `body` in each task, with the grid's loops defined.
  Stmt for_each(const Stmt& body) const;
  Stmt for_first(const Stmt& body) const;

  // These hold within a streamed task.
  static Expr finishes_tile() { return variable("finishes", Halide::Bool()); }
  // How many of the clusters just before this one took earlier slices of the tile.
  static Expr forerunners() { return variable("forerunners"); }

 private:
  Stmt at(const Expr& number, const Stmt& body) const;
  Stmt for_tasks(const Expr& most, const Stmt& body) const;
  Stmt for_streamed_tasks(const Expr& most, const Stmt& body) const;

  const TileProgram& program_;
  std::vector<std::pair<std::string, Expr>> grid_;
  std::vector<std::pair<std::string, Expr>> counts_;  // The extents in it that come from data.
  Expr own_;
  Expr tiles_ = 1;
  Expr stride_;  // Undefined where each cluster has one task.
  plan::Formula clusters_;
};

}  // namespace tilewright::tensorize
