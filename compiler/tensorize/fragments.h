// Which results and which row operands each multiplying thread holds, and how it gets those operands into registers.
// A warp has fragments of 16 rows. Its thread 4g + c holds two rows of each, an upper and a lower one, and of every
// eight columns (or values of k) the two from 2c on.
#pragma once

#include "compiler/tensorize/product_nest.h"

namespace tilewright::tensorize {

class Fragments {
 public:
  // Where the tensor cores read `rows_from_shared` themselves, a warpgroup's fragments make up blocks of 64 rows.
  Fragments(const ProductNest& nest, bool rows_from_shared);

  // Counted over the whole block.
  Expr position(const Expr& fragment) const;
  Expr row(const Expr& fragment, const Expr& lower) const;
  Expr column(const Expr& eight) const { return eight * 8 + pair_ * 2; }
  // Whether a thread's two rows are neighbours.
  bool rows_are_paired() const { return rows_per_unit_ > 1; }

  // The registers of one product's results: `columns / 2` for each fragment, four for each eight columns.
  static std::string results(size_t product) { return "sums." + std::to_string(product); }
  Stmt with_results(const Stmt& body) const;
  Stmt clear_results() const;

  // For each fragment, four registers for each instruction's depth of k from `first` on.
  std::vector<std::vector<Expr>> load_rows(Sequence& sequence, const Expr& operand, const Expr& slot, int first,
                                           int count) const;

 private:
  // Two integers, `shift` bits up in each half of a word.
  struct Codes {
    Expr word;
    int shift;
  };

  // Those four registers, from a tile of the type in which the operands meet.
  std::vector<Expr> load_unconverted(Sequence& sequence, const Tile& tile, const Expr& slot, int fragment, int k) const;
  std::vector<Expr> load_turned_bytes(Sequence& sequence, const Tile& tile, const Expr& slot, int fragment,
                                      int k) const;
  std::vector<Codes> load_codes(Sequence& sequence, const Tile& tile, const Expr& slot, int fragment, int first,
                                int count, std::vector<Expr>& words) const;

  const ProductNest& nest_;
  bool rows_from_shared_;
  int rows_per_unit_ = 1;  // In the 16-bit units that a transposing ldmatrix moves.
  Expr warp_;
  Expr lane_;
  Expr group_;
  Expr pair_;
};

// The warp's number, as a value that the assembler knows to be the same in all its threads.
inline constexpr const char* kWarpNumber = "warp";

// A thread's place in its warp.
Expr lane_number();
// True in one thread of a warp, always the same. The assembler then issues copies without a loop over the threads.
Expr is_elected();

Expr load_matrices(const Expr& address, int count, bool transposed);
Expr lane_of(const Expr& vector, int lane);

}  // namespace tilewright::tensorize
