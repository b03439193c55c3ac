// The state of a reduction, and how two states combine. Combining is commutative, so threads may meet in any order.
#pragma once

#include "compiler/lowering/arithmetic.h"

namespace tilewright::lowering {

class Accumulator {
 public:
  using State = std::vector<Expr>;

  Accumulator(const ir::Expr& reduction, const Arithmetic& arithmetic);

  State identity() const;
  State of_term(const Expr& term, const Expr& index) const;
  State combine(const State& a, const State& b) const;
  Expr result(const State& state) const;

 private:
  ir::Op op_;
  Type type_;
  ElementType empty_type_;
  Arithmetic arithmetic_;
};

}  // namespace tilewright::lowering
