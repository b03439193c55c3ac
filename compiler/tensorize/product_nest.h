// A product's loop nest, as read from Halide's statement.
#pragma once

#include <numeric>

#include "compiler/lowering/hardware.h"
#include "compiler/lowering/passes.h"

namespace tilewright::tensorize {

using namespace lowering;

// Where a byte of a line of 32, 64 or 128 bytes lies in it, under the copy engine's swizzle of that width.
Expr swizzled(const Expr& line, const Expr& byte, int line_bytes);

Expr add_sums(const Expr& a, const Expr& b);

// A tensor's tile in the ring: boxes side by side, each of `lines` lines of `line_bytes`.
struct Tile : TensorCoreDirectives::Staged {
  std::string name;
  ElementType type = ElementType::F16;
  std::vector<Expr> origin;  // In elements, in terms of the nest's loops.
  int length = 0;            // Along its side.
  int depth = 0;             // Elements along k.
  bool is_multicast = false;
  int offset = 0;  // Of its first stage in shared memory.

  bool is_operand() const { return depth_axis >= 0 && group == 1; }
  bool is_depth_major() const { return depth_axis > axis; }
  int lines() const { return is_depth_major() ? length : depth; }
  int row_bytes() const { return (is_depth_major() ? depth : length) * bits_of(type) / 8; }
  // An operand's lines are swizzled, so that eight of them lie in different banks.
  int line_bytes() const { return is_operand() ? std::gcd(row_bytes(), 128) : row_bytes(); }
  int boxes() const { return row_bytes() / line_bytes(); }
  int box_bytes() const { return lines() * line_bytes(); }
  int stage_bytes() const { return (boxes() * box_bytes() + 127) / 128 * 128; }
  // The tensor's axis that lines run across, or -1.
  int line_axis() const { return is_depth_major() ? axis : depth_axis; }
  // Within the stage `slot` of shared memory.
  Expr byte(const Expr& slot, const Expr& line, const Expr& byte_in_row) const;
};

struct ProductNest {
  struct Product {
    Expr rows;            // Arithmetic on calls to tiles.
    std::string columns;  // A tile.
  };

  const Tile& tile(const std::string& name) const { return *std::ranges::find(tiles, name, &Tile::name); }
  // The tile of operands that an expression calls.
  const Tile& operand_of(const Expr& rows) const;
  int threads() const;                                        // That multiply.
  int fragments() const { return rows / (64 * warpgroups); }  // Of 16 rows, in each warp.
  int cluster() const { return parts * peers; }
  bool converts() const;
  int fragment_depth() const;
  Type sum_type(int lanes = 1) const { return directives.sum_type().with_lanes(lanes); }
  // As PTX names them: the type of the sums, and those of one product's two operands.
  const char* sum_name() const { return sum_type().is_float() ? "f32" : "s32"; }
  std::string operand_names(const Product& product) const;
  bool stores_by_tma() const { return directives.store >= TensorCoreDirectives::Store::Tma; }

  TensorCoreDirectives directives;
  std::vector<std::pair<std::string, Expr>> grid;  // The loops over tiles, outermost first.
  std::string peer_loop, part_loop, row_loop, column_loop;
  std::string step_loop = "step";  // Halide removes a loop of one step.
  int peers = 1;
  int parts = 1;
  Expr steps = 1;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int warpgroups = 1;
  int stages = 0;
  std::array<Expr, 2> origin;   // Of the tile of results,
  std::array<Expr, 2> extents;  // and of all results.
  std::vector<Tile> tiles;
  std::vector<Product> products;
  std::string sums;            // The Func that the writes call.
  std::vector<Access> writes;  // In terms of `row_loop` and `column_loop`.
};

// Throws for a nest of any other shape.
ProductNest recognise(const Stmt& s, const Kernel& kernel, const Environment& env, const Symbols& symbols);

}  // namespace tilewright::tensorize
