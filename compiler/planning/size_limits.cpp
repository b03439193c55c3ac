#include "compiler/planning/size_limits.h"

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"

namespace tilewright::planning {

using ir::Expr;
using ir::Op;

// A limit that only follows from a type is of use up to this value.
constexpr int64_t kSmallLimit = 1 << 12;

SizeLimits::SizeLimits(const Program& program, const std::map<int, Expr>& stored, const std::vector<ir::Loop>& loops)
    : stored_(stored), bounds_(program) {
  for (const ir::Loop& loop : loops) bind(loop);
}

void SizeLimits::bind(const ir::Loop& loop) {
  const Expr extent = of(loop.extent);
  known_[ir::index(loop.index)] = extent ? extent - 1 : nullptr;
  bounds_.bind(loop);
}

Expr SizeLimits::length(const Expr& expr) {
  Expr limit = of(expr);
  if (!limit) return nullptr;
  // The limit of `i + 1` is then the extent of `i` itself.
  if (limit->op == Op::Add && limit->operands[0]->op == Op::Sub && same_value(limit, limit->operands[0]->operands[0]))
    limit = Expr(limit->operands[0]->operands[0]);
  return bounds_.simplify(greatest(limit, ir::integer(0)));
}

Expr SizeLimits::of(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Expr limit = ir::is_size_expr(expr) ? expr : by_structure(expr);
  if (limit && limit != expr && bounds_.of(limit).max > INT32_MAX) limit = nullptr;
  if (!limit && bounds_.of(expr).max <= kSmallLimit) limit = ir::integer(bounds_.of(expr).max);
  return known_[expr] = limit;
}

Expr SizeLimits::of_reduction(const Expr& expr) {
  const Expr count = length(expr->extent());
  if (ir::is_arg_reduction(expr->op)) return count ? greatest(count - 1, ir::integer(0)) : nullptr;
  SizeLimits inside = *this;
  inside.bind({expr->id, expr->extent()});
  const Expr term = inside.length(expr->term());
  if (expr->op == Op::Sum) return count && term && bounds_.of(expr).min > INT64_MIN ? count * term : nullptr;
  return expr->op == Op::MaxOver || (expr->op == Op::MinOver && bounds_.of(expr->extent()).min > 0) ? term : nullptr;
}

Expr SizeLimits::by_structure(const Expr& expr) {
  if (expr->op == Op::Read) return stored_.contains(expr->id) ? stored_.at(expr->id) : nullptr;
  if (expr->op == Op::Cast) return expr->operands[0]->type == ElementType::I64 ? length(expr->operands[0]) : nullptr;
  if (ir::is_reduction(expr->op)) return of_reduction(expr);
  const bool is_choice = expr->op == Op::Where;
  if (!is_choice && (expr->op < Op::Add || expr->op > Op::Max)) return nullptr;
  const Expr& first = expr->operands[is_choice ? 1 : 0];
  const Expr& second = expr->operands.back();
  const Expr a = of(first);
  const Expr b = of(second);
  if (expr->op == Op::Min) return a && b ? least(a, b) : a ? a : b;
  if (expr->op == Op::Max || is_choice) return a && b ? greatest(a, b) : nullptr;
  const int64_t least_second = bounds_.of(second).min;
  if (expr->op == Op::Mod) return b && least_second >= 0 ? greatest(b - 1, ir::integer(0)) : nullptr;
  const bool may_wrap = bounds_.of(expr).min == INT64_MIN && bounds_.of(expr).max == INT64_MAX;
  // Wrapping past the top only makes a value smaller.
  const bool only_grows = expr->op == Op::Add && least_second >= 0;
  if (!a || (may_wrap && !only_grows)) return nullptr;
  const bool is_known = ir::is_size_expr(second);
  switch (expr->op) {
    case Op::Add: return b ? a + b : nullptr;
    case Op::Sub: return is_known ? a - second : least_second >= 0 ? a - least_second : nullptr;
    case Op::Mul: return b && least_second >= 0 && (is_known || bounds_.of(first).min >= 0) ? a * b : nullptr;
    default: return is_known && least_second >= 0 ? a / second : nullptr;
  }
}

}  // namespace tilewright::planning
