// Integer weights become 16-bit operands two at a time, without a conversion instruction: put in the mantissa of a
// suitable power of two, an integer is that number plus itself.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// `operand` evaluated on the two integers that lie `shift` bits up in each half of `word`, as a packed pair.
// `sides` has the f32 value of each other tile that it calls.
Expr convert_pair(const TileProgram& program, const Mma::Operand& operand, const Expr& word, int shift,
                  const std::map<std::string, Expr>& sides);

}  // namespace tilewright::tensorize
