// Recognises a matrix product whose k, m and n may each be several indices, as in a convolution.
#pragma once

#include <array>
#include <optional>

#include "compiler/planning/program.h"

namespace tilewright::planning {

// sum[depth…](operands[0] * operands[1]) * factor
struct NestedProduct {
  std::vector<ir::Loop> depth;                 // Outermost first.
  std::array<std::vector<ir::Loop>, 2> sides;  // The rows that only one operand uses, in their order.
  std::array<ir::Expr, 2> operands;
  ir::Expr factor;
  ElementType type;  // As in Contraction.
};

// `sum` is the outermost of one or more sums, each directly within the one before.
std::optional<NestedProduct> match_nested_product(const Program& program, const ir::Expr& sum,
                                                  const std::vector<ir::Loop>& rows);

}  // namespace tilewright::planning
