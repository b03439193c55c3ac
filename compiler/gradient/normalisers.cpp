#include "compiler/gradient/normalisers.h"

#include <algorithm>
#include <optional>

#include "compiler/gradient/factors.h"
#include "compiler/ir/signature.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

// `rest - log(divisor)`, where `rest` is null for zero.
struct Exponent {
  Expr rest;
  Expr divisor;
};

class WeightedSum {
 public:
  WeightedSum(Builder& builder, const Expr& sum, const Context& context)
      : builder_(builder), sum_(sum), outside_(context), inside_(context) {
    inside_.push_back({sum->id, sum->extent()});
  }

  Expr rewritten() {
    Factors term = Factors::of(sum_->term(), [&](const Expr& factor) { return opened(factor); });
    const bool has_exponential = std::ranges::any_of(term.multipliers, [&](const Expr& factor) {
      const Expr value = builder_.pointwise_value(factor, inside_);
      const Factors inner = Factors::of(value ? value : factor);
      return varies(factor) && inner.multipliers.size() == 1 && inner.multipliers[0]->op == Op::Exp;
    });
    Factors normaliser = term.extract([&](const Expr& factor) {
      const auto reads_let = [&](const Expr& e) { return e->op == Op::Read && !builder_.is_parameter_read(e); };
      return !varies(factor) && ir::any_node(factor, reads_let);
    });
    if (!has_exponential || normaliser.divisors.empty()) return nullptr;
    // A row without terms sums to zero, whatever its normaliser is.
    if (!term.masks.empty() || !ir::is_size_expr(sum_->extent())) {
      for (const Expr& divisor : normaliser.divisors)
        normaliser.masks.push_back(less(ir::number(0, divisor->type), ir::unary(Op::Abs, divisor)));
    }
    const Expr core = ir::with_operands(sum_, {sum_->extent(), term.applied_to()});
    return normaliser.applied_to(builder_.name_value("sum", core, outside_));
  }

 private:
  bool varies(const Expr& expr) const { return ir::uses_index(expr, sum_->id); }

  // Only what hides a divisor is opened, so that the weights stay one `let` with the terms of their sum.
  Expr opened(const Expr& factor, int depth = 0) const {
    constexpr int kMaxDepth = 4;
    if (factor->op == Op::Exp) {
      const std::optional<Exponent> split = without_logarithm(factor->operands[0], false, 0);
      return split && split->rest ? divide(ir::unary(Op::Exp, split->rest), split->divisor) : nullptr;
    }
    const Expr value = is_rounded_operand(factor) ? factor->operands[0] : builder_.pointwise_value(factor, inside_);
    if (!value || depth == kMaxDepth) return nullptr;
    const Factors inner = Factors::of(value, [&](const Expr& expr) { return opened(expr, depth + 1); });
    return inner.divisors.empty() ? nullptr : value;
  }

  // Beside a 16-bit tensor, an operand is rounded or not as the compiler likes.
  bool is_rounded_operand(const Expr& factor) const {
    if (factor->op != Op::Cast || !is_half(factor->cast_type) || factor->operands[0]->type != factor->type)
      return false;
    return std::ranges::any_of(Factors::of(sum_->term()).multipliers, [&](const Expr& other) {
      return other->op == Op::Read && builder_.op.tensors[other->id].type == factor->cast_type;
    });
  }

  std::optional<Exponent> without_logarithm(const Expr& expr, bool is_subtracted, int depth) const {
    constexpr int kMaxDepth = 6;
    if (expr->op == Op::Log && is_subtracted && !varies(expr)) return Exponent{nullptr, expr->operands[0]};
    if (depth == kMaxDepth) return std::nullopt;
    if (const Expr value = builder_.pointwise_value(expr, inside_))
      return without_logarithm(value, is_subtracted, depth + 1);
    for (int side = 0; side < 2 && (expr->op == Op::Add || expr->op == Op::Sub); ++side) {
      const bool flips = expr->op == Op::Sub && side == 1;
      std::optional<Exponent> split = without_logarithm(expr->operands[side], is_subtracted != flips, depth + 1);
      if (!split) continue;
      std::vector<Expr> operands = expr->operands;
      operands[side] = split->rest;
      const bool negates = expr->op == Op::Sub && side == 0;
      split->rest = split->rest ? ir::with_operands(expr, operands)
                    : negates   ? ir::unary(Op::Neg, operands[1])
                                : operands[1 - side];
      return split;
    }
    return std::nullopt;
  }

  Builder& builder_;
  Expr sum_;
  const Context& outside_;
  Context inside_;
};

// `sum * (1 / l)` as `sum / l`.
Expr as_quotient(const Builder& builder, const Expr& product, const Context& context) {
  for (int side = 0; side < 2; ++side) {
    const Expr& sum = product->operands[side];
    const Expr& other = product->operands[1 - side];
    const Expr value = builder.pointwise_value(other, context);
    const Expr& inverse = value ? value : other;
    if (builder.reads_sum(sum) && inverse->op == Op::Div && is_literal(inverse->operands[0], 1) &&
        builder.reads_sum(inverse->operands[1])) {
      return divide(sum, inverse->operands[1]);
    }
  }
  return nullptr;
}

}  // namespace

Expr with_normaliser_outside(Builder& builder, const Expr& expr, const Context& context) {
  if (!is_float(expr->type)) return nullptr;
  if (expr->op == Op::Mul) return as_quotient(builder, expr, context);
  return expr->op == Op::Sum ? WeightedSum(builder, expr, context).rewritten() : nullptr;
}

}  // namespace tilewright::gradient
