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

class OperandRoundings {
 public:
  explicit OperandRoundings(const ir::Operator& op);

  OperandRounding of(const ir::Expr& sum) const;
  // Whether it is a `tanh` or `sigmoid` between a product of 16-bit values and a later reduction, as a cap on the
  // scores of attention is. It need then be no more exact than an f16.
  bool may_approximate(const ir::Expr& expr) const { return approximate_.contains(expr); }

 private:
  const ir::Operator& op_;
  // Sums that are weighted by an exponential in another sum. A kernel may swap the two, and round the inner result.
  ir::ExprSet weighted_;
  ir::ExprSet approximate_;
};

}  // namespace tilewright::reference
