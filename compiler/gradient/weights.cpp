#include "compiler/gradient/weights.h"

#include <algorithm>
#include <cmath>

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

bool is_positive(const Expr& expr) {
  return literal_of(expr).value_or(0) > 0 || expr->op == Op::Sqrt || expr->op == Op::Rsqrt;
}

// Of a `where` whose other arm is `literal`; else 0.
int arm_beside(const Expr& expr, double literal) {
  if (expr->op != Op::Where) return 0;
  return is_literal(expr->operands[2], literal) ? 1 : is_literal(expr->operands[1], literal) ? 2 : 0;
}

class MaskFinder {
 public:
  MaskFinder(const Builder& builder, const Context& context) : builder_(builder), context_(context) {}

  // Gives whether `expr` is a multiple of an exponential.
  bool in_weight(const Expr& expr) {
    if (!may_enter(expr)) return false;
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op == Op::Exp || expr->op == Op::Exp2 ||
        (expr->op == Op::Pow && literal_of(operands[0]).value_or(0) > 1)) {
      in_score(operands.back());
      return true;
    }
    if (expr->op == Op::Cast || expr->op == Op::Div) return in_weight(operands[0]);
    if (expr->op == Op::Mul) return std::ranges::count_if(operands, [&](const Expr& e) { return in_weight(e); }) > 0;
    if (const int arm = arm_beside(expr, 0); arm > 0 && in_weight(operands[arm])) {
      add_mask(expr, arm);
      return true;
    }
    const Expr value = value_of(expr);
    return value && in_weight(value);
  }

  std::vector<Expr> masks;

 private:
  void in_score(const Expr& expr) {
    if (!may_enter(expr)) return;
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op == Op::Cast || expr->op == Op::Add || expr->op == Op::Sub) in_score(operands[0]);
    if (expr->op == Op::Add || (expr->op == Op::Mul && is_positive(operands[0]))) in_score(operands[1]);
    if ((expr->op == Op::Mul || expr->op == Op::Div) && is_positive(operands[1])) in_score(operands[0]);
    if (const int arm = arm_beside(expr, -INFINITY); arm > 0) {
      add_mask(expr, arm);
      in_score(operands[arm]);
    }
    if (const Expr value = value_of(expr)) in_score(value);
  }

  void add_mask(const Expr& where, int arm) {
    masks.push_back(arm == 1 ? where->operands[0] : ir::unary(Op::Not, where->operands[0]));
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
