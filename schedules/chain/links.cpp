#include "schedules/chain/links.h"

#include <cfloat>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/rankings.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;
using ir::Op;

namespace {

// A product that is 0 or infinite only where a factor is. One that left the type's range would turn an infinite or a
// zero input into NaN, as no single step does.
Expr product_in_range(const std::vector<Expr>& factors) {
  Expr whole = product(factors);
  const ElementType type = whole->type;
  if (factors.size() == 1 || !is_float(type)) return whole;
  Expr smallest = ir::unary(Op::Abs, factors[0]);
  Expr largest = smallest;
  for (size_t i = 1; i < factors.size(); ++i) {
    smallest = least(smallest, ir::unary(Op::Abs, factors[i]));
    largest = greatest(largest, ir::unary(Op::Abs, factors[i]));
  }
  const bool is_double = type == ElementType::F64;
  const Expr limit = ir::real(is_double ? DBL_MAX : FLT_MAX, type);
  const Expr within =
      greatest(ir::real(is_double ? DBL_TRUE_MIN : FLT_TRUE_MIN, type), least(ir::unary(Op::Abs, whole), limit));
  const Expr is_special = ir::binary(Op::Or, equals(smallest, ir::real(0, type)), less(limit, largest));
  const Expr size = choose(is_special, smallest * largest, within);
  return choose(less(float_bits(whole), ir::integer(0)), ir::unary(Op::Neg, size), size);
}

}  // namespace

Expr LinkAlgebra::neutral() const {
  if (combine_ == Op::Add || combine_ == Op::Mul) return combine_ == Op::Add ? reset() : ir::number(1, type_);
  if (is_float(type_)) return ir::real(combine_ == Op::Max ? -INFINITY : INFINITY, type_);
  return ir::integer(combine_ == Op::Max ? INT64_MIN : INT64_MAX);
}

Link LinkAlgebra::in_order(const std::vector<Link>& links) const {
  Link all = links[0];
  std::vector<Expr> factors;
  Expr is_reset = ir::boolean(false);
  for (const Link& link : links) {
    if (!factors.empty()) all.offset = apply(link, all.offset);
    factors.push_back(combine_ == Op::Mul ? link.offset : link.scale);
    is_reset = folded(ir::binary(Op::Or, is_reset, ignores_input(link)));
  }
  const bool is_product = combine_ == Op::Mul;
  if (is_product) all.offset = choose(is_reset, all.offset, product_in_range(factors));
  if (scales_) all.scale = choose(is_reset, reset(), is_product ? ir::number(1, type_) : product_in_range(factors));
  return all;
}

Expr LinkAlgebra::reset() const { return is_float(type_) ? ir::real(-0.0, type_) : ir::integer(0); }

Expr LinkAlgebra::ignores_input(const Link& link) const {
  if (!resets_ || !is_float(type_)) return ir::boolean(false);
  const Expr zero = ir::real(0, type_);
  return both(equals(link.scale, zero), less(ir::real(1, type_) / link.scale, zero));
}

Expr LinkAlgebra::apply(const Link& link, const Expr& x) const {
  return choose(ignores_input(link), link.offset, ir::binary(combine_, link.scale * x, link.offset));
}

Link LinkAlgebra::then(const Link& first, const Link& second) const {
  if (combine_ == Op::Mul) return in_order({first, second});
  Expr scale = first.scale * second.scale;
  if (scales_ && is_float(type_)) {
    // A product that left the type's range would turn an infinite or a zero input into NaN, as no single step does.
    const bool is_double = type_ == ElementType::F64;
    const Expr zero = ir::real(0, type_);
    const Expr size = greatest(ir::real(is_double ? DBL_TRUE_MIN : FLT_TRUE_MIN, type_),
                               least(ir::unary(Op::Abs, scale), ir::real(is_double ? DBL_MAX : FLT_MAX, type_)));
    const Expr flips = ir::binary(Op::NotEqual, ir::cast(ElementType::I64, less(first.scale, zero)),
                                  ir::cast(ElementType::I64, less(second.scale, zero)));
    const Expr vanishes = ir::binary(Op::Or, equals(first.scale, zero), equals(second.scale, zero));
    scale = choose(vanishes, ir::unary(Op::Abs, scale), choose(flips, ir::unary(Op::Neg, size), size));
    scale = choose(folded(ir::binary(Op::Or, ignores_input(first), ignores_input(second))), reset(), scale);
  }
  return {scale, apply(second, first.offset)};
}

Expr combine_over(Op combine, const ir::Loop& loop, const Expr& term) {
  const Op op = combine == Op::Add   ? Op::Sum
                : combine == Op::Mul ? Op::Product
                : combine == Op::Max ? Op::MaxOver
                                     : Op::MinOver;
  return ir::reduce(op, loop.index, loop.extent, term);
}

LinkTensors::LinkTensors(Program& program, const LinkAlgebra& algebra, const std::vector<Expr>& shape, Place place)
    : offset(program.add_temporary("offset", algebra.type(), shape, place)) {
  if (algebra.has_scale()) scale = program.add_temporary("scale", algebra.type(), shape, place);
}

Link LinkTensors::read(const Program& program, const std::vector<Expr>& at) const {
  const Expr value = program.read(offset, at);
  return {scale < 0 ? ir::number(1, value->type) : program.read(scale, at), value};
}

std::vector<Store> LinkTensors::write(const std::vector<Expr>& at, const Link& link) const {
  std::vector<Store> stores = {{offset, at, link.offset}};
  if (scale >= 0) stores.push_back({scale, at, link.scale});
  return stores;
}

Link choose_link(const Expr& condition, const Link& a, const Link& b) {
  return {choose(condition, a.scale, b.scale), choose(condition, a.offset, b.offset)};
}

}  // namespace tilewright::schedules
