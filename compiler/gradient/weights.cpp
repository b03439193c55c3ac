#include "compiler/gradient/weights.h"

#include <cmath>

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

bool is_positive(const Expr& expr) {
  return literal_of(expr).value_or(0) > 0 || expr->op == Op::Sqrt || expr->op == Op::Rsqrt;
}

class MaskFinder {
 public:
  MaskFinder(const Builder& builder, const Context& context) : builder_(builder), context_(context) {}

  void in_weight(const Expr& expr) {
    if (!may_enter(expr)) return;
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op == Op::Exp) in_score(operands[0]);
    if (expr->op == Op::Pow && literal_of(operands[0]).value_or(0) > 1) in_score(operands[1]);
    if (expr->op == Op::Cast || expr->op == Op::Mul || expr->op == Op::Div) in_weight(operands[0]);
    if (expr->op == Op::Mul) in_weight(operands[1]);
    if (const Expr value = value_of(expr)) in_weight(value);
  }

  std::vector<Expr> masks;

 private:
  void in_score(const Expr& expr) {
    if (!may_enter(expr)) return;
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op == Op::Cast || expr->op == Op::Add || expr->op == Op::Sub) in_score(operands[0]);
    if (expr->op == Op::Add || (expr->op == Op::Mul && is_positive(operands[0]))) in_score(operands[1]);
    if ((expr->op == Op::Mul || expr->op == Op::Div) && is_positive(operands[1])) in_score(operands[0]);
    for (int arm = 1; arm <= 2 && expr->op == Op::Where; ++arm) {
      if (literal_of(operands[3 - arm]) != -INFINITY) continue;
      masks.push_back(arm == 1 ? operands[0] : ir::unary(Op::Not, operands[0]));
      in_score(operands[arm]);
    }
    if (const Expr value = value_of(expr)) in_score(value);
  }

  bool may_enter(const Expr& expr) { return is_float(expr->type) && nodes_left_-- > 0; }

  Expr value_of(const Expr& read) const {
    const ir::Statement* definition = read->op == Op::Read ? builder_.definition_of(read->id) : nullptr;
    if (!definition || has_reduction(definition->value) || !builder_.range_conditions(read, context_).empty())
      return nullptr;
    return at_indices(definition->value, definition->loops, read->operands);
  }

  const Builder& builder_;
  const Context& context_;
  int nodes_left_ = 32;  // Shared subexpressions would make an unlimited walk exponential.
};

}  // namespace

std::vector<Expr> masks_of_weight(const Builder& builder, const Expr& weight, const Context& context) {
  MaskFinder finder(builder, context);
  finder.in_weight(weight);
  return finder.masks;
}

}  // namespace tilewright::gradient
