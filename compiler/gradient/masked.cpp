#include "compiler/gradient/masked.h"

#include <algorithm>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

bool is_negation_of(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return a.size() == 1 && a[0]->op == Op::Not &&
         std::ranges::equal(Masked().with_mask(a[0]->operands[0]).masks, b, ir::equal);
}

}  // namespace

Expr Masked::whole() const { return only_if_all(masks, value); }

Masked Masked::with_mask(const Expr& condition) const {
  if (condition->op == Op::And) return with_mask(condition->operands[0]).with_mask(condition->operands[1]);
  Masked result = *this;
  add_distinct(result.masks, condition);
  return result;
}

Masked Masked::sealed() const {
  if (!has_holes) return *this;
  return Masked{value, masks}.with_mask(ir::binary(Op::NotEqual, value, ir::number(0, value->type)));
}

Masked sum_of(const Masked& a, const Masked& b) {
  if (!a.value || !b.value) return a.value ? a : b;
  Masked sum;
  const auto own_masks = [&](const Masked& side, const Masked& other) {
    std::vector<Expr> own;
    for (const Expr& mask : side.masks) {
      const bool is_shared = std::ranges::any_of(other.masks, [&](const Expr& e) { return ir::equal(e, mask); });
      add_distinct(is_shared ? sum.masks : own, mask);
    }
    return own;
  };
  const std::vector<Expr> of_a = own_masks(a, b);
  const std::vector<Expr> of_b = own_masks(b, a);
  sum.value = add(only_if_all(of_a, a.value), only_if_all(of_b, b.value));
  const bool are_branches = is_negation_of(of_a, of_b) || is_negation_of(of_b, of_a);
  sum.has_holes =
      are_branches ? a.has_holes || b.has_holes : (a.has_holes || !of_a.empty()) && (b.has_holes || !of_b.empty());
  return sum;
}

Expr only_if_all(const std::vector<Expr>& conditions, const Expr& value) {
  std::vector<Expr> distinct;
  for (const Expr& condition : conditions) add_distinct(distinct, condition);
  Expr all;
  for (const Expr& condition : distinct) all = all ? ir::binary(Op::And, all, condition) : condition;
  return all ? only_if(all, value) : value;
}

}  // namespace tilewright::gradient
