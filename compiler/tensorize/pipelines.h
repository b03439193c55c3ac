// The program of a block, for each generation of tensor cores.
#pragma once

#include "compiler/tensorize/epilogue.h"
#include "compiler/tensorize/tile_order.h"

namespace tilewright::tensorize {

// The position in the ring, in registers.
class RingCursor {
 public:
  explicit RingCursor(int stages) : stages_(stages) {}

  Expr slot() const { return load(Halide::Int(32), "cursor", 0); }
  Expr lap() const { return load(Halide::Int(32), "cursor", 1); }
  Stmt advance() const;
  Stmt around(const Stmt& body) const;

 private:
  int stages_;
};

// A ring of mbarriers between one loading thread and the multiplying warps.
struct Barriers {
  int offset;
  int stages;

  Expr full(const Expr& slot) const { return shared_address(offset + slot * 8); }
  Expr empty(const Expr& slot) const { return full(slot + stages); }
  static Stmt wait(const Expr& barrier, const Expr& parity);
};

// sm_90a: one thread feeds the ring by TMA, and warpgroups multiply with wgmma.
Stmt load_by_tma(const ProductNest& nest, const TileOrder& order, const Barriers& barriers, Symbols& symbols);
Stmt hopper_pipeline(const ProductNest& nest, const TileOrder& order, Symbols& symbols, LoweredKernel& out);

// sm_80: all threads feed the ring by cp.async, and multiply with mma.sync.
Stmt ampere_pipeline(const ProductNest& nest, const TileOrder& order, Symbols& symbols, LoweredKernel& out);

// The coordinates, in addressable units, of a byte in a line of a tile.
std::vector<Expr> coordinates_in(const Tile& tile, const Expr& line, const Expr& byte);

}  // namespace tilewright::tensorize
