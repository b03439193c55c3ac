// Which elements of a register tile each multiplying thread holds, and how it gets row operands into registers.
// A warp has fragments of 16 rows. Its thread 4g + c holds two rows of each, an upper and a lower one, and of every
// eight columns (or values of k) the two from 2c on. A `WideLayout` gives the same registers other places.
#pragma once

#include "compiler/tensorize/instructions.h"
#include "compiler/tensorize/wide_layout.h"

namespace tilewright::tensorize {

// The warp's number, as a value that the assembler knows to be the same in all its threads.
inline constexpr const char* kWarpNumber = "warp";
// The shared memory of all rings.
inline constexpr const char* kRings = "rings";

// A thread's place in its warp.
Expr lane_number();
Expr lane_of(const Expr& vector, int lane);
// Of a tile in its ring, for the threads that read it.
Expr slot_of(const SharedTile& tile, bool is_earlier = false);

// The variables that hold some expressions.
using NamedValues = std::map<Expr, Expr, hi::IRDeepCompare>;

class Fragments {
 public:
  explicit Fragments(const TileProgram& program);

  // Counted over the whole block.
  Expr position(const Expr& fragment) const;
  Expr row(const Expr& fragment, const Expr& lower, const Expr& eight = 0) const;
  Expr column(const Expr& eight) const { return wide_ ? wide_->column(eight) : eight * 8 + pair_ * 2; }
  Expr first_column() const { return pair_ * 2; }
  // Whether a thread's two rows are neighbours.
  bool rows_are_paired() const;
  Expr is_first_of_row() const { return pair_ == 0; }

  // Each tile's registers hold one fragment after another: four elements for each eight columns, or the two rows'.
  Stmt with_registers(const Stmt& body) const;
  Expr all_of(const std::string& tile) const;
  Stmt set_all(const std::string& tile, const Expr& registers) const;

  // For each fragment, four registers for each instruction's depth of k from `first` on. With `only`, the
  // other fragments get none. A slice's calls start at 0,
  // and share a sequence.
  std::vector<std::vector<Expr>> load_rows(Sequence& sequence, const Mma::Operand& operand, int first, int count,
                                           int only = kAllFragments) const;

 private:
  // Those four registers, from a tile of the type in which the operands meet.
  std::vector<Expr> load_unconverted(Sequence& sequence, const Mma::Operand& operand, int fragment, int k) const;
  std::vector<Expr> load_transposed_bytes(Sequence& sequence, const SharedTile& tile, int fragment, int k) const;

  const TileProgram& program_;
  // Where the tensor cores read the rows from shared memory, a warpgroup's fragments make up blocks of 64 rows.
  bool rows_from_shared_;
  std::optional<WideLayout> wide_;
  bool turns_rows_ = false;  // Of TF32.
  int rows_in_load_ = 1;
  std::vector<int> row_order_ = {0};
  mutable std::map<std::string, NamedValues> loaded_;  // For each tile of codes, in the present slice.
  Expr warp_;
  Expr lane_;
  Expr group_;
  Expr pair_;
};

// The types of an Mma's product, as instructions name them.
isa::Shape shape_of(const TileProgram& program, const Mma::Product& product, int columns);

}  // namespace tilewright::tensorize
