// A Store's writes, evaluated where its values are.
#pragma once

#include "compiler/tensorize/box_stores.h"
#include "compiler/tensorize/elements.h"

namespace tilewright::tensorize {

class Epilogue {
 public:
  Epilogue(const TileProgram& program, const Store& store, const Fragments& fragments, Symbols& symbols,
           SharedMemory& shared);

  // The rings' memory, which the results take over where they go through shared memory.
  static int bytes_over_rings(const TileProgram& program, const Store& store);

  // Starts bringing the vectors that the writes read, such as a bias, into the cache.
  Stmt prefetch() const;
  // For the multiplying threads, once the products have finished.
  Stmt store_tile() const;
  // While the next task's products run.
  Stmt store_more() const { return boxes_ ? boxes_->send_next() : Stmt(); }
  // `tasks`, which has the calls above, and whatever remains to be stored after them.
  Stmt around(const Stmt& tasks) const;

 private:
  // Evaluates every write's value into the registers of run number `number`.
  Stmt evaluate(const Elements::Place& place, const Expr& number) const;
  Stmt write(const Elements::Run& run, const Expr& number) const;
  Stmt with_values(int count, const Stmt& body) const;

  Stmt rows_alone() const;
  Stmt through_shared() const;
  Stmt directly() const;
  Stmt by_tma() const;

  const TileProgram& program_;
  const Store& store_;
  const Fragments& fragments_;
  Symbols& symbols_;
  Elements elements_;
  std::vector<Expr> values_;
  std::optional<BoxStores> boxes_;
};

}  // namespace tilewright::tensorize
