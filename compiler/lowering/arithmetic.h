// The language's float operations and conversions as Halide expressions. Halide's simplifier assumes that
// floats are finite, so every one of them is hidden from it in a strict intrinsic or a call.
#pragma once

#include "compiler/lowering/halide.h"
#include "compiler/planning/approximation.h"
#include "compiler/problem.h"

namespace tilewright::lowering {

Type value_type(ElementType type);
// Of one addressable unit.
Type stored_type(ElementType type, const Target& target);

class Arithmetic {
 public:
  using Approximate = planning::Approximate;

  Arithmetic(const Target& target, Approximate approximate)
      : target_(target), approximate_(target.is_host() ? Approximate::Nothing : approximate) {}

  Expr unary(ir::Op op, const Expr& a) const;
  Expr binary(ir::Op op, const Expr& a, const Expr& b) const;
  // `a * b + c`, rounded once on a GPU. The back ends fuse nothing by themselves.
  Expr multiply_add(const Expr& a, const Expr& b, const Expr& c) const;
  // `total + term`, fused where the term is a product, masked or not.
  Expr accumulate(const Expr& total, const Expr& term) const;

  // From a stored unit to its value; not for 4-bit types.
  Expr widen(ElementType type, const Expr& unit) const;
  // From any value to a stored unit, rounding or saturating.
  Expr narrow(ElementType type, const Expr& value) const;

 private:
  Expr library(const std::string& name, const std::vector<Expr>& arguments) const;
  Expr exp(const Expr& a) const;

  Target target_;
  Approximate approximate_;
};

Expr is_not_a_number(const Expr& value);
Expr float_constant(Type type, double value);
// Truncates and saturates; NaN gives 0.
Expr to_integer(const Expr& value, const Target& target);

}  // namespace tilewright::lowering
