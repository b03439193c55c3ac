#include "compiler/planning/contraction.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/fp8_products.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kMaxFactors = 16;
// Of a product in f32 or f64: the least length of each axis for tiles to be tried, and for a launch of its own.
constexpr int kLeastTiledLength = 4;
constexpr int kLeastLengthAlone = 16;
constexpr double kLeastTermsAlone = 1 << 24;

bool has_lengths(const Program& program, const Contraction& product, int least) {
  return std::ranges::all_of(std::array{product.axes[0], product.axes[1], product.depth},
                             [&](const ir::Loop& loop) { return Bounds(program).most(loop.extent) >= least; });
}

std::optional<Contraction> as_wide_floats(const Program& program, Contraction product) {
  product.type = product.factor->type;
  product.is_tf32 = product.type == ElementType::F32 && std::ranges::all_of(product.operands, is_rounded_to_tf32);
  const bool has_tiles = !program.target.is_host() && program.dense && is_float(product.type) &&
                         has_lengths(program, product, product.is_tf32 ? 0 : kLeastTiledLength);
  return has_tiles ? std::optional(product) : std::nullopt;
}

bool is_exact_product(const Program& program, const Expr& expr) {
  return expr->op == Op::Mul && byte_type_of(program, expr->operands[0]) && byte_type_of(program, expr->operands[1]);
}

void collect_factors(const Program& program, const Expr& expr, int depth, std::vector<Expr>& factors, int level = 0) {
  const bool splits = ir::uses_index(expr, depth) && level + factors.size() < kMaxFactors;
  if (splits && expr->op == Op::Mul) {
    for (const Expr& operand : expr->operands) collect_factors(program, operand, depth, factors, level + 1);
  } else if (splits && expr->op == Op::Div && is_float(expr->type) && !ir::uses_index(expr->operands[1], depth)) {
    collect_factors(program, expr->operands[0], depth, factors, level + 1);
    factors.push_back(ir::real(1, expr->type) / expr->operands[1]);
  } else if (splits && expr->op == Op::Cast && expr->cast_type == ElementType::F32 &&
             is_exact_product(program, expr->operands[0])) {
    for (const Expr& operand : expr->operands[0]->operands) factors.push_back(ir::cast(ElementType::F32, operand));
  } else {
    factors.push_back(expr);
  }
}

// Tensor cores sum bytes in 32 bits, which must be exact. A sum of the same bytes as floats can be taken that way too.
std::optional<Contraction> as_bytes(const Program& program, Contraction product) {
  if (!is_float(product.factor->type) && !is_number(product.factor, 1)) return std::nullopt;
  for (Expr& operand : product.operands) {
    if (operand->op == Op::Cast && operand->cast_type == ElementType::F32) operand = Expr(operand->operands[0]);
    if (!byte_type_of(program, operand)) return std::nullopt;
  }
  const Expr sum =
      ir::reduce(Op::Sum, product.depth.index, product.depth.extent, product.operands[0] * product.operands[1]);
  product.type = ElementType::I8;
  return Bounds(program).of(sum).within({-INT32_MAX, INT32_MAX}) ? std::optional(product) : std::nullopt;
}

std::optional<Contraction> split_factors(const std::vector<Expr>& factors, const ir::Loop& depth,
                                         const std::array<ir::Loop, 2>& axes) {
  const Expr one = ir::number(1, factors[0]->type);
  Contraction found{depth, axes, {one, one}, one, ElementType::F16};
  for (const Expr& factor : factors) {
    const bool uses_n = ir::uses_index(factor, axes[1].index);
    const bool varies = ir::uses_index(factor, depth.index);
    if (varies && ((uses_n && ir::uses_index(factor, axes[0].index)) || has_reduction(factor))) return std::nullopt;
    Expr& side = varies ? found.operands[uses_n ? 1 : 0] : found.factor;
    side = side * factor;
  }
  if (!ir::uses_index(found.operands[0], axes[0].index) || !ir::uses_index(found.operands[1], axes[1].index) ||
      has_reduction(found.factor)) {
    return std::nullopt;
  }
  return found;
}

std::optional<Contraction> as_narrow(const Program& program, Contraction found) {
  if (found.factor->type == ElementType::F64) return std::nullopt;
  const auto is_scaled_fp8 = [&](const Expr& operand) {
    return as_scaled_fp8(program, operand, found.depth.index).has_value();
  };
  if (std::ranges::all_of(found.operands, is_scaled_fp8)) {
    found.type = ElementType::F8E4M3;
    return found;
  }
  const auto first = half_type_of(program, found.operands[0]);
  const auto second = half_type_of(program, found.operands[1]);
  if (!first && !second) return as_bytes(program, found);
  if (first && second && first != second) return std::nullopt;
  // The language lets only a computed operand be rounded. A factor may count as part of one.
  if (is_number(found.factor, 1) && is_given_f32(program, found.operands[first ? 1 : 0])) return std::nullopt;
  found.type = first ? *first : *second;
  return found;
}

}  // namespace

std::optional<ElementType> half_type_of(const Program& program, const Expr& expr) {
  if (expr->op == Op::Where && is_number(expr->operands[2], 0)) return half_type_of(program, expr->operands[1]);
  if (expr->op != Op::Read && expr->op != Op::Cast) return std::nullopt;
  const ElementType type = expr->op == Op::Read ? program.tensor(expr->id).type : expr->cast_type;
  return is_half(type) ? std::optional(type) : std::nullopt;
}

bool is_given_f32(const Program& program, const Expr& expr) {
  if (expr->op == Op::Where && is_number(expr->operands[2], 0)) return is_given_f32(program, expr->operands[1]);
  return is_read(expr) && program.tensor(expr->id).type == ElementType::F32 &&
         program.storage(expr->id).place == Place::Parameter;
}

bool is_rounded_to_tf32(const Expr& expr) {
  if (expr->op == Op::Where && is_number(expr->operands[2], 0)) return is_rounded_to_tf32(expr->operands[1]);
  return expr->op == Op::Tf32;
}

std::optional<ElementType> byte_type_of(const Program& program, const Expr& expr) {
  if (expr->type != ElementType::I64) return std::nullopt;
  for (ElementType type : {ElementType::I8, ElementType::U8}) {
    if (Bounds(program).of(expr).within(Interval::of_type(type))) return type;
  }
  return std::nullopt;
}

std::optional<Contraction> match_product(const Program& program, const Expr& sum, const std::vector<ir::Loop>& rows) {
  if (sum->op != Op::Sum || !ir::is_size_expr(sum->extent())) return std::nullopt;
  std::vector<Expr> factors = fp8_factors(program, sum->term()).value_or(std::vector<Expr>());
  if (factors.empty()) collect_factors(program, sum->term(), sum->id, factors);
  std::optional<Contraction> wide;
  for (size_t n = rows.size(); n-- > 1;) {
    for (size_t m = n; m-- > 0;) {
      const auto found = split_factors(factors, {sum->id, sum->extent()}, {rows[m], rows[n]});
      if (!found) continue;
      if (auto narrow = as_narrow(program, *found)) return narrow;
      if (!wide) wide = as_wide_floats(program, *found);
    }
  }
  return wide;
}

std::optional<Contraction> match_contraction(const Program& program, const Expr& sum,
                                             const std::vector<ir::Loop>& rows) {
  auto found = match_product(program, sum, rows);
  if (!found || bits_of(found->type) < 32 || found->is_tf32) return found;
  const bool is_large = has_lengths(program, *found, kLeastLengthAlone) &&
                        Bounds(program).most(joined(extents_of(rows), {found->depth.extent})) >= kLeastTermsAlone;
  return is_large ? found : std::nullopt;
}

std::optional<Contraction> as_partner(const Contraction& first, Contraction second) {
  if (first.type != second.type || first.is_tf32 != second.is_tf32 || first.axes[0].index != second.axes[0].index ||
      first.axes[1].index != second.axes[1].index || !same_value(first.depth.extent, second.depth.extent)) {
    return std::nullopt;
  }
  for (Expr& operand : second.operands) {
    operand = ir::substitute(operand, {{second.depth.index, ir::index(first.depth.index)}});
  }
  second.depth = first.depth;
  const bool shares =
      ir::equal(first.operands[0], second.operands[0]) || ir::equal(first.operands[1], second.operands[1]);
  return shares ? std::optional(second) : std::nullopt;
}

bool can_share_launch(const Program& program, const std::vector<Expr>& reductions, const std::vector<ir::Loop>& rows) {
  std::vector<Contraction> products;
  for (const Expr& reduction : reductions) {
    const auto found = match_contraction(program, reduction, rows);
    if (found) products.push_back(*found);
    if (!found && reductions.size() > 1 && is_product(program, reduction, rows)) return false;
  }
  if (products.empty() || reductions.size() == 1) return true;
  return reductions.size() == 2 && products.size() == 2 && as_partner(products[0], products[1]).has_value();
}

}  // namespace tilewright::planning
