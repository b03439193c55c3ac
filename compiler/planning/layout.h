// How tensors lie in memory.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// In addressable units: a 4-bit tensor's last axis counts bytes.
std::vector<ir::Expr> unit_shape(const Program& program, int tensor);
// Likewise, with the padding of its rows.
std::vector<ir::Expr> padded_shape(const Program& program, int tensor);
ir::Expr bytes_of(const Program& program, int tensor);

// A power of two, 128 at most, that divides an expression of sizes, given one that divides each size.
int known_multiple(const ir::Expr& sizes, const std::vector<int64_t>& size_multiples);

// Raises `size_multiples` until `sizes` is a multiple of `factor`. False, with no change, where no sizes in the
// program's ranges would be left.
bool assume_multiple(const Program& program, const ir::Expr& sizes, int factor, std::vector<int64_t>& size_multiples);

}  // namespace tilewright::planning
