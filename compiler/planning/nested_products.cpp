#include "compiler/planning/nested_products.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/fp8_products.h"

namespace tilewright::planning {
namespace {

// With fewer terms, or a shorter side, the tensor cores would multiply little but padding.
constexpr double kLeastNestedTerms = 16;
constexpr double kLeastNestedSide = 2;

}  // namespace

std::optional<NestedProduct> match_nested_product(const Program& program, const ir::Expr& sum,
                                                  const std::vector<ir::Loop>& rows) {
  NestedProduct found;
  ir::Expr term = sum;
  for (; term->op == ir::Op::Sum; term = ir::Expr(term->term())) found.depth.push_back({term->id, term->extent()});
  const std::vector<ir::Expr> extents = extents_of(found.depth);
  Bounds bounds(program);
  if (found.depth.empty() || !std::ranges::all_of(extents, ir::is_size_expr) ||
      bounds.most(extents) > plan::kMaxExtent) {
    return std::nullopt;
  }

  // One index that moves all the others parts the factors as the nest of sums would.
  const int probe = program.index_count();
  std::map<int, ir::Expr> moved;
  for (const ir::Loop& loop : found.depth) moved[loop.index] = ir::index(loop.index) + ir::index(probe);
  const auto single =
      match_product(program, ir::reduce(ir::Op::Sum, probe, product(extents), ir::substitute(term, moved)), rows);
  if (!single) return std::nullopt;
  found.factor = single->factor;
  found.type = single->type;
  for (int side = 0; side < 2; ++side) {
    const ir::Expr& operand = single->operands[side];
    if (is_narrow_float(found.type) && !is_number(as_scaled_fp8(program, operand, probe)->scale, 1))
      return std::nullopt;
    found.operands[side] = ir::rewrite(ir::substitute(operand, {{probe, ir::integer(0)}}), folded);
    found.sides[side] = loops_used(operand, rows);
    std::erase_if(found.sides[side],
                  [&](const ir::Loop& row) { return ir::uses_index(single->operands[1 - side], row.index); });
    if (bounds.most(extents_of(found.sides[side])) < kLeastNestedSide) return std::nullopt;
  }
  return found.depth.size() == 1 || bounds.most(extents) >= kLeastNestedTerms ? std::optional(found) : std::nullopt;
}

}  // namespace tilewright::planning
