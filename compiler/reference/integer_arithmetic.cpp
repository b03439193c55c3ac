// Integers and booleans are exact, unless they come from a choice between floats that could go either way.
#include <algorithm>

#include "compiler/error.h"
#include "compiler/reference/estimate.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::reference {
namespace {

using ir::Op;

int64_t compute(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::Add: return plan::wrapping_add(a, b);
    case Op::Sub: return plan::wrapping_sub(a, b);
    case Op::Mul: return plan::wrapping_mul(a, b);
    case Op::Div: return plan::floor_div(a, b);
    case Op::Mod: return plan::floor_mod(a, b);
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::And: return a && b;
    case Op::Or: return a || b;
    default: throw InternalError("the reference met an operation that integers do not have");
  }
}

double magnitude(Estimate value) { return std::abs(static_cast<double>(value.integer)) + value.error; }

double error_of(Op op, Estimate a, Estimate b, int64_t result) {
  if (op == Op::And || op == Op::Or) {
    const auto decides = [&](Estimate side) { return side.is_exact() && side.integer == (op == Op::Or); };
    return decides(a) || decides(b) ? 0 : 1;
  }
  if (ir::is_comparison(op))
    return highest_integer(a) < lowest_integer(b) || highest_integer(b) < lowest_integer(a) ? 0 : 1;
  const bool may_wrap = (op == Op::Mul ? magnitude(a) * magnitude(b) : magnitude(a) + magnitude(b)) > 0x1p62;
  if (a.is_open() || b.is_open() || may_wrap) return INFINITY;
  if (op == Op::Mod) return magnitude(b);
  if (op == Op::Div && !b.is_exact()) return 2 * magnitude(a);
  // The rest are monotonic in each operand.
  Estimate range = integer_estimate(result);
  for (int64_t x : {lowest_integer(a), highest_integer(a)}) {
    for (int64_t y : {lowest_integer(b), highest_integer(b)}) {
      range = either(ElementType::I64, range, integer_estimate(compute(op, x, y)));
    }
  }
  return range.error;
}

}  // namespace

Estimate apply_to_integers(Op op, Estimate a, Estimate b) {
  const int64_t result = compute(op, a.integer, b.integer);
  return integer_estimate(result, a.is_exact() && b.is_exact() ? 0 : error_of(op, a, b, result));
}

Estimate apply_to_integer(Op op, Estimate a) {
  if (op == Op::Not) return integer_estimate(!a.integer, a.error);
  const Estimate negated = apply_to_integers(Op::Sub, integer_estimate(0), a);
  return op == Op::Neg || a.integer < 0 ? negated : a;
}

}  // namespace tilewright::reference
