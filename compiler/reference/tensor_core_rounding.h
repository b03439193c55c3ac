// Recognises the sums of products in which the language lets a computed operand be rounded to 16 bits.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::reference {

struct OperandRounding {
  std::optional<ElementType> type;     // None where nothing may be rounded.
  std::vector<ir::Expr> half_factors;  // The factors of the term itself that have 16 bits.
};

OperandRounding operand_rounding(const ir::Operator& op, const ir::Expr& sum);

}  // namespace tilewright::reference
