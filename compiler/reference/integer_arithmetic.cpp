// Integers and booleans are exact, unless they come from a choice between floats that could go either way.
#include <algorithm>
#include <cmath>

#include "compiler/ir/integers.h"
#include "compiler/ir/philox.h"
#include "compiler/reference/estimate.h"

namespace tilewright::reference {
namespace {

using ir::Op;

double magnitude(Estimate value) { return std::abs(static_cast<double>(value.integer)) + value.error; }

double error_of(Op op, Estimate a, Estimate b, int64_t result) {
  if (op == Op::And || op == Op::Or) {
    const auto decides = [&](Estimate side) { return side.is_exact() && side.integer == (op == Op::Or); };
    return decides(a) || decides(b) ? 0 : 1;
  }
  if (ir::is_comparison(op))
    return highest_integer(a) < lowest_integer(b) || highest_integer(b) < lowest_integer(a) ? 0 : 1;
  if (op == Op::BitAnd) {
    const Estimate mask = a.is_exact() ? a : b;
    return mask.is_exact() && mask.integer >= 0 ? magnitude(mask) : INFINITY;
  }
  if (ir::is_bitwise(op) && (op != Op::ShiftRight || !b.is_exact())) return INFINITY;
  const bool may_wrap = (op == Op::Mul ? magnitude(a) * magnitude(b) : magnitude(a) + magnitude(b)) > 0x1p62;
  if (a.is_open() || b.is_open() || may_wrap) return INFINITY;
  if (op == Op::Mod) return magnitude(b);
  if (op == Op::Div && !b.is_exact()) return 2 * magnitude(a);
  // The rest are monotonic in each operand.
  Estimate range = integer_estimate(result);
  for (int64_t x : {lowest_integer(a), highest_integer(a)}) {
    for (int64_t y : {lowest_integer(b), highest_integer(b)}) {
      range = either(ElementType::I64, range, integer_estimate(ir::compute(op, x, y)));
    }
  }
  return range.error;
}

}  // namespace

Estimate apply_to_integers(Op op, Estimate a, Estimate b) {
  if (op == Op::Random)
    return real_estimate(ir::random_fraction(a.integer, b.integer), a.is_exact() && b.is_exact() ? 0 : 1);
  const int64_t result = ir::compute(op, a.integer, b.integer);
  return integer_estimate(result, a.is_exact() && b.is_exact() ? 0 : error_of(op, a, b, result));
}

Estimate apply_to_integer(Op op, Estimate a) {
  if (op == Op::Not) return integer_estimate(!a.integer, a.error);
  const Estimate negated = apply_to_integers(Op::Sub, integer_estimate(0), a);
  return op == Op::Neg || a.integer < 0 ? negated : a;
}

}  // namespace tilewright::reference
