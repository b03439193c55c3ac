// The values of formulas that read nothing, floats included, however a kernel rounds or fuses them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/expr.h"

namespace tilewright::planning {

// Finite, and small enough for a `double` to hold each integer.
struct RealInterval {
  double low = 0;
  double high = 0;
};

class IndexFormula {
 public:
  explicit IndexFormula(const ir::Expr& root);

  // Given the interval of each index and size. Nothing where it reads data, or takes a function that is not known here.
  std::optional<RealInterval> interval(const std::function<RealInterval(const ir::Expr&)>& of_leaf);

 private:
  struct Term {
    ir::Expr node;
    std::vector<size_t> operands;
  };

  std::vector<Term> terms_;  // Operands first; none where the interval is never known.
  std::vector<RealInterval> intervals_;
};

}  // namespace tilewright::planning
