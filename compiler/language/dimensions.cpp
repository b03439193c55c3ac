#include "compiler/language/dimensions.h"

#include <algorithm>

#include "compiler/ir/inline_call.h"
#include "compiler/ir/signature.h"
#include "compiler/language/expressions.h"

namespace tilewright::language {
namespace {

using ir::Expr;
using ir::Op;

Expr folded(const Expr& root) {
  return ir::rewrite(root, [](const Expr& expr) {
    const auto is_literal = [](const Expr& operand) { return operand->op == Op::Integer; };
    const auto constant = std::ranges::all_of(expr->operands, is_literal) ? constant_of(expr) : std::nullopt;
    return constant ? ir::integer(*constant) : expr;
  });
}

// Undoes one operation after another, until an unknown size stands alone.
bool solve(const Expr& declared, const Expr& given, std::vector<Expr>& sizes) {
  const auto has_unknown = [&](const Expr& root) {
    return ir::any_node(root, [&](const Expr& expr) { return expr->op == Op::Size && !sizes[expr->id]; });
  };
  if (declared->op == Op::Size && !sizes[declared->id]) {
    sizes[declared->id] = folded(given);
    return true;
  }
  if (declared->operands.size() != 2 || std::ranges::count_if(declared->operands, has_unknown) != 1) return false;
  const int side = has_unknown(declared->operands[0]) ? 0 : 1;
  const Expr& unknown = declared->operands[side];
  const Expr known = folded(ir::in_caller({sizes}, declared->operands[1 - side]));
  if (given->op == declared->op) {
    const bool commutes = given->op == Op::Add || given->op == Op::Mul;
    if (ir::equal(folded(given->operands[1 - side]), known)) return solve(unknown, given->operands[side], sizes);
    if (commutes && ir::equal(folded(given->operands[side]), known))
      return solve(unknown, given->operands[1 - side], sizes);
  }
  switch (declared->op) {
    case Op::Add: return solve(unknown, ir::binary(Op::Sub, given, known), sizes);
    case Op::Sub:
      return solve(unknown, side == 0 ? ir::binary(Op::Add, given, known) : ir::binary(Op::Sub, known, given), sizes);
    case Op::Mul: return solve(unknown, ir::binary(Op::Div, given, known), sizes);
    default: return false;
  }
}

}  // namespace

void solve_sizes(const std::vector<DimensionPair>& pairs, std::vector<Expr>& sizes) {
  for (const auto& [declared, given] : pairs) {
    if (declared->op == Op::Size && !sizes[declared->id]) sizes[declared->id] = given;
  }
  for (bool found_one = true; found_one;) {
    found_one =
        std::ranges::any_of(pairs, [&](const DimensionPair& pair) { return solve(pair.declared, pair.given, sizes); });
  }
}

bool plainly_differ(const Expr& a, const Expr& b, size_t size_count) {
  const auto may_round = [](const Expr& expr) {
    return expr->op == Op::Div || expr->op == Op::Mod || expr->op == Op::Min || expr->op == Op::Max;
  };
  if (ir::any_node(folded(a), may_round) || ir::any_node(folded(b), may_round)) return false;
  std::vector<int64_t> point(size_count);
  for (size_t i = 0; i < size_count; ++i) point[i] = 1009 + static_cast<int64_t>(i * i * i);
  const std::optional<int64_t> left = ir::try_evaluate_size(a, point);
  const std::optional<int64_t> right = ir::try_evaluate_size(b, point);
  return left && right && *left != *right;
}

}  // namespace tilewright::language
