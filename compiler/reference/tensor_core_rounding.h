// Recognises the sums of products in which the language lets a computed operand be rounded to 16 bits.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::reference {

struct OperandRounding {
  std::optional<ElementType> type;     // None where nothing may be rounded; F8E4M3 for a short sum of FP8 products.
  std::vector<ir::Expr> half_factors;  // The factors of the term itself that have 16 bits.
};

class OperandRoundings {
 public:
  explicit OperandRoundings(const ir::Operator& op);

  OperandRounding of(const ir::Expr& sum) const;

 private:
  void find_sums_of_operands();

  const ir::Operator& op_;
  // Sums that are weighted by an exponential in another sum. A kernel may swap the two, and round the inner result.
  ir::ExprSet weighted_;
  // Sums into a 16-bit tensor of a let that a product rounds to that type, as in the gradient of a bias.
  ir::ExprMap<ElementType> of_operands_;
};

}  // namespace tilewright::reference
