// Computes what is made of constants alone.
#pragma once

#include <optional>

#include "compiler/ir/expr.h"

namespace tilewright::planning {

std::optional<double> number_of(const ir::Expr& expr);

// As `folded`, and also casts, and arithmetic on floats, which it rounds correctly where a kernel might not.
ir::Expr computed(const ir::Expr& expr);

}  // namespace tilewright::planning
