#include "compiler/reference/tensor_core_rounding.h"

#include "compiler/ir/narrow_floats.h"

#include <algorithm>
#include <set>

namespace tilewright::reference {
namespace {

using ir::Op;

// Enough for any real product, and it keeps the walk short where subexpressions are shared.
constexpr size_t kMostFactors = 32;

struct WrittenFactor {
  ir::Expr expr;
  bool is_in_let = false;
};

void collect_factors(const ir::Operator& op, const ir::Expr& expr, bool is_in_let,
                     std::vector<WrittenFactor>& factors) {
  if (factors.size() >= kMostFactors) return;
  if (expr->op == Op::Mul) {
    for (const ir::Expr& operand : expr->operands) collect_factors(op, operand, is_in_let, factors);
  } else if (expr->op == Op::Div || expr->op == Op::Neg) {
    collect_factors(op, expr->operands[0], is_in_let, factors);
    if (expr->op == Op::Div) factors.push_back({expr, is_in_let});
  } else if (expr->op == Op::Read && op.tensors[expr->id].role == ir::Role::Let &&
             !ir::is_short_float(op.tensors[expr->id].type)) {
    const auto definition = std::ranges::find(op.statements, expr->id, &ir::Statement::target);
    if (definition->kind != ir::Statement::Kind::Define) return factors.push_back({expr, is_in_let});
    collect_factors(op, definition->value, true, factors);
  } else {
    factors.push_back({expr, is_in_let});
  }
}

// What is left of `expr` without each `where` that gives it or zero.
ir::Expr unmasked(const ir::Expr& expr) {
  const auto is_zero = [](const ir::Expr& value) { return value->op == Op::Real && value->real == 0; };
  if (expr->op != Op::Where) return expr;
  if (is_zero(expr->operands[2])) return unmasked(expr->operands[1]);
  return is_zero(expr->operands[1]) ? unmasked(expr->operands[2]) : expr;
}

// The narrowest type that is known to hold `expr`, where it is loaded or cast rather than computed.
std::optional<ElementType> loaded_type(const ir::Operator& op, const ir::Expr& expr) {
  if (expr->op == Op::Read) {
    const ir::Tensor& tensor = op.tensors[expr->id];
    const bool is_computed = tensor.role == ir::Role::Let && tensor.type == ElementType::F32;
    return is_computed ? std::nullopt : std::optional(tensor.type);
  }
  // A masked value is a computed one, but rounding leaves it as it is if it has 16 bits.
  if (const ir::Expr value = unmasked(expr); value != expr) {
    const std::optional<ElementType> type = loaded_type(op, value);
    return type && is_half(*type) ? type : std::nullopt;
  }
  if (expr->op != Op::Cast) return std::nullopt;
  if (bits_of(expr->cast_type) <= 16) return expr->cast_type;
  return is_float(expr->operands[0]->type) ? std::nullopt : loaded_type(op, expr->operands[0]);
}

bool is_fp8_value(const ir::Operator& op, const ir::Expr& expr) {
  std::vector<WrittenFactor> masked;
  if (expr->op == Op::Where) collect_factors(op, expr->operands[1], false, masked);
  return ir::is_fp8(loaded_type(op, expr).value_or(ElementType::F32)) ||
         std::ranges::any_of(masked, [&](const WrittenFactor& factor) { return is_fp8_value(op, factor.expr); });
}

// Visits what `expr` is computed from, through `let`s, as far as reductions and values that have been rounded.
void for_each_source(const ir::Operator& op, const ir::Expr& expr, ir::ExprSet& seen, const ir::Visitor& visit) {
  if (expr->type != ElementType::F32 || !seen.insert(expr).second) return;
  visit(expr);
  if (ir::is_reduction(expr->op) || expr->op == Op::Cast) return;
  for (const ir::Expr& operand : expr->operands) for_each_source(op, operand, seen, visit);
  if (expr->op != Op::Read || op.tensors[expr->id].role != ir::Role::Let) return;
  for (const ir::Statement& statement : op.statements) {
    if (statement.target == expr->id) for_each_source(op, statement.value, seen, visit);
  }
}

bool is_exponential(const ir::Expr& expr) { return expr->op == Op::Exp || expr->op == Op::Exp2; }

// Such a weight may be rounded before it is normalised, and not after.
bool is_rounded_exponential(const ir::Operator& op, const ir::Expr& expr) {
  bool is_found = false;
  ir::ExprSet seen;
  if (expr->op == Op::Cast && is_half(expr->cast_type))
    for_each_source(op, expr->operands[0], seen, [&](const ir::Expr& source) { is_found |= is_exponential(source); });
  return is_found;
}

}  // namespace

OperandRoundings::OperandRoundings(const ir::Operator& op) : op_(op) {
  const auto has_exp = [](const WrittenFactor& factor) { return ir::any_node(factor.expr, is_exponential); };
  for (const ir::Statement& statement : op.statements) {
    for_each_node(statement, [&](const ir::Expr& sum) {
      if (sum->op != Op::Sum || sum->type != ElementType::F32) return;
      std::vector<WrittenFactor> factors;
      collect_factors(op, sum->term(), false, factors);
      if (std::ranges::none_of(factors, has_exp)) return;
      for (const WrittenFactor& factor : factors) {
        if (factor.expr->op == Op::Sum) weighted_.insert(factor.expr);
      }
    });
  }
  find_sums_of_operands();
}

void OperandRoundings::find_sums_of_operands() {
  std::set<int> operands;
  for (const ir::Statement& statement : op_.statements) {
    for_each_node(statement, [&](const ir::Expr& sum) {
      if (sum->op != Op::Sum || unmasked(sum->term())->op != Op::Mul) return;
      const ir::Expr term = unmasked(sum->term());
      for (const ir::Expr& factor : term->operands) {
        const bool is_cast = factor->op == Op::Cast && is_half(factor->cast_type);
        const ir::Expr& value = is_cast ? factor->operands[0] : factor;
        if (value->op == Op::Read && !loaded_type(op_, value) && (is_cast || of(sum).type)) operands.insert(value->id);
      }
    });
  }
  for (const ir::Statement& statement : op_.statements) {
    ir::Expr sum = statement.value;
    while (sum->op == Op::Sum && sum->term()->op == Op::Sum) sum = ir::Expr(sum->term());
    const ElementType kept = op_.tensors[statement.target].type;
    if (sum->op == Op::Sum && is_half(kept) && sum->term()->op == Op::Read && operands.contains(sum->term()->id))
      of_operands_.emplace(sum, kept);
  }
}

OperandRounding OperandRoundings::of(const ir::Expr& sum) const {
  const ir::Operator& op = op_;
  if (sum->op != Op::Sum || sum->type != ElementType::F32) return {};
  if (of_operands_.contains(sum)) return {of_operands_.at(sum), {ir::real(1, ElementType::F32)}};
  // A guard around the term, as of a group's rows or of a window's end, leaves it a product.
  std::vector<WrittenFactor> factors;
  collect_factors(op, unmasked(sum->term()), false, factors);
  if (std::ranges::count_if(factors, [&](const WrittenFactor& factor) { return is_fp8_value(op, factor.expr); }) > 1)
    return {ElementType::F8E4M3, {}};
  const auto is_loaded = [&](const WrittenFactor& factor) {
    return loaded_type(op, factor.expr) && !is_rounded_exponential(op, unmasked(factor.expr));
  };
  const bool is_exact = factors.size() == 2 && std::ranges::all_of(factors, is_loaded) && !weighted_.contains(sum);
  if (factors.size() < 2 || is_exact) return {};

  OperandRounding rounding;
  for (const auto& [expr, is_in_let] : factors) {
    const std::optional<ElementType> type = loaded_type(op, expr);
    if (!type || !is_half(*type)) continue;
    if (rounding.type != ElementType::BF16) rounding.type = type;
    if (!is_in_let) rounding.half_factors.push_back(expr);
  }
  return rounding;
}

}  // namespace tilewright::reference
