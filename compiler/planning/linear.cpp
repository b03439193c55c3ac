#include "compiler/planning/linear.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "compiler/planning/algebra.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::planning {

using ir::Expr;
using ir::Op;

void Linear::add(const Expr& expr, int64_t factor, int depth) {
  constexpr int kMaxDepth = 12;  // Shared subexpressions would make a deeper walk exponential.
  const auto& operands = expr->operands;
  const Op op = depth < kMaxDepth ? expr->op : Op::Read;
  if (expr->op == Op::Integer) {
    constant = plan::wrapping_add(constant, plan::wrapping_mul(factor, expr->integer));
  } else if (op == Op::Add || op == Op::Sub) {
    add(operands[0], factor, depth + 1);
    add(operands[1], op == Op::Add ? factor : plan::wrapping_sub(0, factor), depth + 1);
  } else if (op == Op::Neg) {
    add(operands[0], plan::wrapping_sub(0, factor), depth + 1);
  } else if (op == Op::Mul && (operands[0]->op == Op::Integer || operands[1]->op == Op::Integer)) {
    const int literal = operands[0]->op == Op::Integer ? 0 : 1;
    add(operands[1 - literal], plan::wrapping_mul(factor, operands[literal]->integer), depth + 1);
  } else {
    auto part = std::ranges::find_if(parts, [&](const auto& known) { return ir::equal(known.first, expr); });
    if (part == parts.end()) part = parts.emplace(part, expr, 0);
    part->second = plan::wrapping_add(part->second, factor);
    if (part->second == 0) parts.erase(part);
  }
}

int64_t Linear::common_factor() const {
  int64_t common = 0;
  for (const auto& [part, factor] : parts) common = factor == INT64_MIN ? 1 : std::gcd(common, factor);
  return common;
}

Expr Linear::expr() const {
  // The longest steps come first, as in a reshape, and what is subtracted last.
  auto sorted = parts;
  std::ranges::sort(sorted, {}, [](const auto& part) {
    return std::tuple(~part.second, part.first->op, part.first->id, part.first->hash);
  });
  const bool leads = sorted.empty() || sorted[0].second < 0;
  Expr sum = ir::integer(leads ? constant : 0);
  const auto append = [&](const Expr& part, int64_t factor) {
    sum = factor < 0 ? sum - part * plan::wrapping_sub(0, factor) : sum + part * factor;
  };
  for (const auto& [part, factor] : sorted) append(part, factor);
  if (!leads) append(ir::integer(1), constant);
  return sum;
}

}  // namespace tilewright::planning
