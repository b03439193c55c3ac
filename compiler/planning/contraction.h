// Recognises a matrix product in a sum, of floats or of 8-bit integers.
#pragma once

#include <array>
#include <optional>

#include "compiler/planning/program.h"

namespace tilewright::planning {

// sum[depth](operands[0] * operands[1]) * factor. The other rows are batches.
struct Contraction {
  ir::Loop depth;
  std::array<ir::Loop, 2> axes;      // m and n: two of the rows, in their order.
  std::array<ir::Expr, 2> operands;  // Each uses its own axis and not the other one.
  ir::Expr factor;                   // Does not depend on `depth`.
  // The float in which the operands meet, I8 for bytes of either sign, or F8E4M3 for either 8-bit float.
  ElementType type;
  bool is_tf32 = false;  // Both operands are F32, rounded by `tf32`.
};

// Any product that can be computed a tile at a time.
std::optional<Contraction> match_product(const Program& program, const ir::Expr& sum,
                                         const std::vector<ir::Loop>& rows);
// One that is worth a launch of its own. Small products in f32 and f64 do as well as reductions, which fuse more
// freely.
std::optional<Contraction> match_contraction(const Program& program, const ir::Expr& sum,
                                             const std::vector<ir::Loop>& rows);

// The 16-bit type that holds `expr` exactly, if it is a read or a cast of one.
std::optional<ElementType> half_type_of(const Program& program, const ir::Expr& expr);

// Whether `expr` is a read of an `f32` parameter, masked or not.
bool is_given_f32(const Program& program, const ir::Expr& expr);

bool is_rounded_to_tf32(const ir::Expr& expr);

// The 8-bit type that holds an integer `expr`, if one does.
std::optional<ElementType> byte_type_of(const Program& program, const ir::Expr& expr);

// `second` in terms of `first`'s depth index, where both have the same shape and one operand in common.
std::optional<Contraction> as_partner(const Contraction& first, Contraction second);

// Whether reductions over the same rows can run together without keeping a product off the tensor cores.
bool can_share_launch(const Program& program, const std::vector<ir::Expr>& reductions,
                      const std::vector<ir::Loop>& rows);

}  // namespace tilewright::planning
