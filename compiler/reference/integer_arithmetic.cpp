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

template <Op kOp>
void apply_to_all(Run a, Run b, std::span<Estimate> results) {
  for (size_t lane = 0; lane < results.size(); ++lane) {
    const bool is_exact = a[lane].error + b[lane].error == 0;
    results[lane] = is_exact ? integer_estimate(ir::compute(kOp, a[lane].integer, b[lane].integer))
                             : apply_to_integers(kOp, a[lane], b[lane]);
  }
}

}  // namespace

Estimate apply_to_integers(Op op, Estimate a, Estimate b) {
  if (op == Op::Random)
    return real_estimate(ir::random_fraction(a.integer, b.integer), a.is_exact() && b.is_exact() ? 0 : 1);
  const int64_t result = ir::compute(op, a.integer, b.integer);
  return integer_estimate(result, a.is_exact() && b.is_exact() ? 0 : error_of(op, a, b, result));
}

void apply_to_integers(Op op, Run a, Run b, std::span<Estimate> results) {
  switch (op) {
    case Op::Add: return apply_to_all<Op::Add>(a, b, results);
    case Op::Sub: return apply_to_all<Op::Sub>(a, b, results);
    case Op::Mul: return apply_to_all<Op::Mul>(a, b, results);
    case Op::Div: return apply_to_all<Op::Div>(a, b, results);
    case Op::Mod: return apply_to_all<Op::Mod>(a, b, results);
    case Op::Equal: return apply_to_all<Op::Equal>(a, b, results);
    case Op::Less: return apply_to_all<Op::Less>(a, b, results);
    case Op::LessEqual: return apply_to_all<Op::LessEqual>(a, b, results);
    case Op::And: return apply_to_all<Op::And>(a, b, results);
    default:
      for (size_t lane = 0; lane < results.size(); ++lane) results[lane] = apply_to_integers(op, a[lane], b[lane]);
  }
}

Estimate apply_to_integer(Op op, Estimate a) {
  if (op == Op::Not) return integer_estimate(!a.integer, a.error);
  const Estimate negated = apply_to_integers(Op::Sub, integer_estimate(0), a);
  return op == Op::Neg || a.integer < 0 ? negated : a;
}

}  // namespace tilewright::reference
