#include "compiler/gradient/products.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/ir/lines.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

bool covers(const Expr& wide, const Expr& narrow) {
  return std::ranges::includes(wide->free_indices, narrow->free_indices);
}

// One factor for each set of indices that no other factor's contains.
std::vector<Expr> widest_of(const std::vector<Expr>& factors) {
  std::vector<Expr> widest;
  for (const Expr& factor : factors) {
    if (std::ranges::any_of(widest, [&](const Expr& known) { return covers(known, factor); })) continue;
    std::erase_if(widest, [&](const Expr& known) { return covers(factor, known); });
    widest.push_back(factor);
  }
  return widest;
}

// As in `j < length[b]`. What lies beyond is not read at all, since it may be garbage.
bool is_bound(const Expr& mask) {
  return (mask->op == Op::Less || mask->op == Op::LessEqual) &&
         std::ranges::any_of(mask->operands, [](const Expr& operand) { return operand->op == Op::Index; });
}

// Nested sums as one.
struct NestedSum {
  Context loops;
  Expr term;

  explicit NestedSum(const Expr& sum) : term(sum) {
    for (; term->op == Op::Sum; term = Expr(term->term())) loops.push_back({term->id, term->extent()});
  }

  Expr with_term(Expr sum) const {
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop)
      sum = ir::reduce(Op::Sum, loop->index, loop->extent, sum);
    return sum;
  }
};

// A factor of each operand, where a sum is a matrix product in `f32`.
std::optional<std::array<Expr, 2>> sides_of(const NestedSum& sum) {
  if (sum.loops.empty() || sum.term->type != ElementType::F32 || has_reduction(sum.term)) return std::nullopt;
  std::vector<Expr> factors = Factors::of(sum.term).multipliers;
  std::erase_if(factors, [&](const Expr& factor) { return ir::loops_used(factor, sum.loops).empty(); });
  const std::vector<Expr> widest = widest_of(factors);
  return widest.size() == 2 ? std::optional(std::array{widest[0], widest[1]}) : std::nullopt;
}

// Whether the adjoint of `operand` would reach one element on two ways, or two results of reductions.
bool has_several_ways(const Builder& builder, const Expr& operand) {
  int reduced = 0;
  bool repeats = false;
  ir::ExprSet seen;
  ir::for_each_node(operand, [&](const Expr& user) {
    for (const Expr& part : user->operands) {
      if (!is_float(user->type) || !is_float(part->type) || !covers(part, operand)) continue;
      const bool is_new = seen.insert(part).second;
      const bool may_vary = ir::any_node(part, [&](const Expr& expr) {
        return expr->op == Op::Read && is_float(expr->type) && builder.op.tensors[expr->id].role != ir::Role::Const;
      });
      repeats = repeats || (!is_new && may_vary);
      const ir::Statement* definition = part->op == Op::Read ? builder.definition_of(part->id) : nullptr;
      reduced += is_new && definition && has_reduction(definition->value) ? 1 : 0;
    }
  });
  return repeats || reduced > 1;
}

Expr with_operands_named(Builder& builder, const Expr& root, const Context& rows) {
  const NestedSum sum(root);
  const auto sides = sides_of(sum);
  // A sweep needs a softmax's weights as they were written.
  const auto is_weight = [](const Expr& expr) { return expr->op == Op::Exp && expr->operands[0]->op == Op::Sub; };
  if (!sides || ir::any_node(sum.term, is_weight)) return root;
  Context context = rows;
  context.insert(context.end(), sum.loops.begin(), sum.loops.end());
  Factors factors = Factors::of(sum.term);
  const Factors masks{.masks = std::exchange(factors.masks, {})};
  bool has_named = false;
  for (int side = 0; side < 2; ++side) {
    Factors rest = factors;
    const Factors own =
        rest.extract([&](const Expr& e) { return covers((*sides)[side], e) && !covers((*sides)[1 - side], e); });
    const Expr operand = own.applied_to();
    // A window would be stored once for each of its taps.
    const auto is_window = [](const Expr& expr) {
      const auto joins = [](const Expr& at) { return at->free_indices.size() > 1; };
      return expr->op == Op::Read && std::ranges::any_of(expr->operands, joins);
    };
    // A mask may hide NaN from the sum, but not from the adjoint of a `let`.
    if (!masks.empty() || !has_several_ways(builder, operand) || ir::any_node(operand, is_window)) continue;
    rest.multipliers.push_back(builder.name_value("operand", operand, context));
    factors = rest;
    has_named = true;
  }
  return has_named ? sum.with_term(factors.applied_to()) : root;
}

Expr with_layers_named(Builder& builder, const Expr& root, const Context& rows) {
  return ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (!has_reduction(expr)) return expr;
    if (ir::is_reduction(expr->op)) return with_operands_named(builder, expr, rows);
    for (int own = 0; own < 2 && expr != root && expr->op == Op::Add; ++own) {
      const Expr& product = expr->operands[own];
      const Expr& bias = expr->operands[1 - own];
      if (sides_of(NestedSum(product)) && bias->op == Op::Read && !covers(bias, product))
        return builder.name_value("biased", add(with_operands_named(builder, product, rows), bias), rows);
    }
    return nullptr;
  });
}

// Whether tensor cores would have to round it, and the language lets them.
bool is_computed(const Builder& builder, const Expr& operand) {
  if (operand->op == Op::Where && is_literal(operand->operands[2], 0))
    return is_computed(builder, operand->operands[1]);
  if (operand->op == Op::Cast) return !is_half(operand->cast_type);
  if (operand->op != Op::Read) return operand->op != Op::Tf32;
  const ir::Tensor& tensor = builder.op.tensors[operand->id];
  const ir::Statement* definition = builder.definition_of(operand->id);
  return tensor.role == ir::Role::Let && tensor.type == ElementType::F32 &&
         (!definition || is_computed(builder, definition->value));
}

}  // namespace

ir::Operator with_layers_named(const ir::Operator& forward) {
  if (std::ranges::none_of(forward.tensors, is_half, &ir::Tensor::type)) return forward;
  Builder builder;
  builder.op = forward;
  for (ir::Statement statement : std::exchange(builder.op.statements, {})) {
    if (statement.kind == ir::Statement::Kind::Define) {
      const Expr value = with_layers_named(builder, statement.value, statement.loops);
      statement.value = ir::on_line(value, ir::line_of(statement.value));
    }
    builder.append(std::move(statement));
  }
  return std::move(builder.op);
}

void round_computed_operands(ir::Operator& gradient) {
  Builder builder;
  builder.op = std::move(gradient);
  for (ir::Statement statement : std::exchange(builder.op.statements, {})) {
    const ir::Tensor& result = builder.op.tensors[statement.target];
    const auto rounded = [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      const NestedSum sum(expr);
      const std::vector<Expr>& operands = sum.term->operands;
      const auto is_own_side = [&](int side) {
        return !covers(operands[1 - side], operands[side]) && is_computed(builder, operands[side]);
      };
      if (sum.term->op != Op::Mul || !sides_of(sum) || !is_own_side(0) || !is_own_side(1)) return expr;
      return ir::on_line(sum.with_term(mul(ir::cast(result.type, operands[0]), operands[1])), ir::line_of(expr));
    };
    if (result.role == ir::Role::Output && is_half(result.type))
      statement.value = ir::replace_outermost(statement.value, rounded);
    builder.append(std::move(statement));
  }
  gradient = std::move(builder.op);
}

Expr with_parameters_exposed(const Builder& builder, const Expr& term, const Context& context) {
  bool has_opened = false;
  const Factors factors = Factors::of(term, [&](const Expr& factor) -> Expr {
    const Expr value = builder.pointwise_value(factor, context);
    if (!value) return nullptr;
    Factors inner = Factors::of(value);
    const Factors whole = inner.extract([&](const Expr& expr) { return covers(expr, factor); });
    const bool scales_parameter = whole.multipliers.size() == 1 && whole.divisors.empty() && whole.masks.empty() &&
                                  builder.is_parameter_read(whole.multipliers[0]);
    has_opened = has_opened || scales_parameter;
    return scales_parameter ? value : nullptr;
  });
  return has_opened ? factors.applied_to() : term;
}

std::optional<MatrixProduct> as_matrix_product(const Builder& builder, const Expr& term, const Context& summed,
                                               std::vector<Expr>& masks) {
  const auto varies = [&](const Expr& expr) { return !ir::loops_used(expr, summed).empty(); };
  Factors rest = Factors::of(term);
  // A reciprocal is taken once for all the terms that share it.
  for (const Expr& divisor : rest.divisors) rest.multipliers.push_back(divide(ir::number(1, divisor->type), divisor));
  rest.divisors.clear();
  const Factors outside = rest.extract([&](const Expr& expr) { return !varies(expr); });
  std::vector<Expr> widest = widest_of(rest.multipliers);
  if (widest.size() != 2) return std::nullopt;

  std::array<Factors, 2> sides;
  for (int side = 0; side < 2; ++side)
    sides[side] = rest.extract([&](const Expr& e) { return !covers(widest[1 - side], e) && covers(widest[side], e); });
  const auto is_plain = [&](int side) {
    return sides[side].masks.empty() && sides[side].multipliers.size() == 1 &&
           builder.is_parameter_read(sides[side].multipliers[0]);
  };
  const int computed = is_plain(0) && !is_plain(1) ? 1 : 0;
  const bool are_both_plain = is_plain(0) && is_plain(1);
  const Factors shared = rest.extract([&](const Expr& expr) { return covers(widest[computed], expr); });

  // A masked term would keep the product from tensor cores, so a masked operand has to do there.
  const auto is_narrow = [](const ir::Tensor& tensor) { return is_half(tensor.type); };
  if (std::ranges::any_of(builder.op.tensors, is_narrow)) {
    std::erase_if(masks, [&](const Expr& mask) {
      const std::array<bool, 2> fits = {covers(widest[0], mask), covers(widest[1], mask)};
      const bool fits_both = fits[0] && fits[1];
      if (!varies(mask) || (fits_both && is_bound(mask) && !are_both_plain)) return false;
      for (int side = 0; side < 2; ++side) {
        if (fits[side] && (!fits_both || are_both_plain || side == computed)) sides[side].masks.push_back(mask);
      }
      return fits[0] || fits[1];
    });
  }
  std::ranges::copy(shared.multipliers, std::back_inserter(sides[computed].multipliers));
  std::ranges::copy(shared.masks, std::back_inserter(sides[computed].masks));
  const Expr product = rest.applied_to(mul(sides[0].applied_to(), sides[1].applied_to()));
  if (outside.empty()) return MatrixProduct{product, nullptr};
  return MatrixProduct{product, outside.applied_to(outside.multipliers.empty() ? ir::number(1, term->type) : nullptr)};
}

}  // namespace tilewright::gradient
