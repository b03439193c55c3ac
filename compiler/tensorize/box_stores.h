// Results that leave by TMA. Each warp turns 16 rows of them at a time into a swizzled box in shared memory.
// Scattered rows are no box in their tensor, so the warp itself copies them from there, in whole lines. Where they
// are the tile's columns, a box is square and turned.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

inline constexpr const char* kStaging = "staging";

class BoxStores {
 public:
  BoxStores(const TileProgram& program, const Store& store, const Fragments& fragments, Symbols& symbols,
            const SharedMemory& shared);

  // A warp's boxes in a tile, those of one fragment together, and a thread's pairs of results in each.
  int count() const { return program_.fragments() * store_.columns / columns_; }
  int pairs() const { return columns_ / 4; }

  Stmt around(const Stmt& body) const;
  // `pack(box)` must `hold` that box's results. A deferred tile's boxes then wait for `send_next` or `finish`.
  Stmt store_tile(const std::function<Stmt(const Expr& box)>& pack) const;
  Stmt hold(const Expr& box, const Expr& values) const;
  Stmt send_next() const;
  Stmt finish() const;

 private:
  int line_bytes() const { return columns_ * 2; }
  Stmt with_registers(const Stmt& body) const;
  // Notes where the tile goes. What that reads is fetched in `before`.
  Stmt note_places(Sequence& before) const;
  Stmt fill(const Expr& buffer, const Expr& box) const;
  Stmt send(const Expr& box) const;
  Stmt scatter(const Expr& box) const;
  Stmt send_rest() const;

  const TileProgram& program_;
  const Store& store_;
  const Fragments& fragments_;
  Symbols& symbols_;
  const SharedMemory& shared_;
  int columns_;
  bool defers_;
  bool turns_;
  bool has_staging_alone_ = true;
};

}  // namespace tilewright::tensorize
