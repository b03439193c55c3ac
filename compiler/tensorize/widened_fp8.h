// Before Hopper, tensor cores take 8-bit floats as f16, which holds them exactly.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// The registers of an operand for 32 values of k, as those for two products over 16: first the even bytes of each
// register, then the odd ones. Both operands must take k in that order.
std::array<Expr, 2> widened_fp8(Sequence& sequence, ElementType type, const Expr& registers);

}  // namespace tilewright::tensorize
