// Codes become 16-bit operands two at a time, mostly without a conversion instruction: put in the mantissa of a
// suitable power of two, an integer is that number plus itself, and a narrow float is a wider one with a larger bias.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// A code in a register.
struct Code {
  Expr word;
  // Its first bit, in each of a row's four threads. They differ by whole bytes.
  std::array<int, 4> bit{};
};

// Two neighbours along k.
struct CodePair {
  std::array<Code, 2> codes;
  // The f32 value, for either of them, of a call to another tile.
  std::function<Expr(const Expr& call, int which)> side;
  Expr table;  // Each thread's entry, where the codes have a table.
};

// `operand` evaluated on them, as a packed pair.
Expr convert_pair(const TileProgram& program, const Mma::Operand& operand, const CodePair& pair);

// A scale of Packing::Exponent, among the bytes of a register.
struct ExponentCode {
  Expr word;
  int byte = 0;
};

// Where `operand` is FP4 times such a scale, in bf16: the call of the scale's tile.
Expr exponent_scale_of(const TileProgram& program, const Mma::Operand& operand);
// Whether each byte of `word` is a small scale: one under 2, which can absorb the difference of the two types' biases.
Expr are_small_exponents(const Expr& word);
// As `convert_pair`, for such an operand. A scale that `is_small` saves an instruction.
Expr convert_fp4_pair(const TileProgram& program, const Mma::Operand& operand, const CodePair& pair,
                      const ExponentCode& scale, bool is_small);

// `values[index]`
Expr looked_up(std::span<const int> values, const Expr& index);
// With `replace` applied to the outermost calls of tiles.
Expr with_tile_calls(const Expr& expr, const std::function<Expr(const Expr&)>& replace);

}  // namespace tilewright::tensorize
