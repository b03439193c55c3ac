// Products of 8-bit floats, whose scales may change from one block of the sum to the next.
#pragma once

#include <optional>

#include "compiler/planning/program.h"

namespace tilewright::planning {

// One instruction of the tensor cores sums so many terms, which must share their scales.
inline constexpr int kShortestScaledBlock = 32;

bool is_same_within_blocks(const ir::Expr& factor, int depth);

// `value * scale`
struct ScaledFp8 {
  ir::Expr value;
  ElementType type;  // It holds `value` exactly.
  ir::Expr scale;
};

// Where `operand` is one 8-bit float along `depth`, times factors that change only from block to block.
std::optional<ScaledFp8> as_scaled_fp8(const Program& program, const ir::Expr& operand, int depth);

// The factors of a term, if at least two are 8-bit floats. A divisor gives a reciprocal for each of its own factors.
std::optional<std::vector<ir::Expr>> fp8_factors(const Program& program, const ir::Expr& term);

// The greatest common divisor of the lengths of the groups that `expr` puts `index` in, or 0 where there are none.
int64_t common_group_length(const ir::Expr& expr, int index);

// A `let` that is only ever cast to an 8-bit float gets that type, so that it can be stored as an operand.
void narrow_fp8_lets(Program& program, ir::Statements& statements);

// A sum over blocks, of scaled sums within each block, becomes one sum where that makes such a product.
void join_blocked_sums(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
