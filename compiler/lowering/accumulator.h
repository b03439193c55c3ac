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
  // Cheaper where `later` is a term with a higher index than any in `state`.
  State extend(const State& state, const State& later) const;
  Expr result(const State& state) const;

 private:
  Expr beats(const Expr& x, const Expr& y) const;

  ir::Op op_;
  Type type_;
  ElementType empty_type_;
  Arithmetic arithmetic_;
};

}  // namespace tilewright::lowering
