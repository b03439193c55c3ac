#include "compiler/gradient/products.h"

#include <algorithm>
#include <array>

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

}  // namespace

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
