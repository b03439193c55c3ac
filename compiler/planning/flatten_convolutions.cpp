#include <algorithm>
#include <map>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

constexpr int64_t kLeastSide = 8;
constexpr size_t kMaxRows = 4;  // An operand's copy must have few enough axes for a tensor map.

bool is_worthwhile(const Contraction& product, const std::vector<ir::Loop>& rows, int64_t innermost, Bounds& bounds) {
  // Each operand will be copied, with a 16-bit element for each value of the indices that it uses.
  double copied = 0;
  for (int side = 0; side < 2; ++side) {
    if (bounds.most(product.axes[side].extent) < kLeastSide) return false;
    copied += bounds.most(extents_of(loops_used(product.operands[side], joined(rows, {product.depth}))));
  }
  // Otherwise a long innermost sum is a product by itself, with 32-bit results for each turn of the outer sums.
  const double partial_sums = bounds.most(extents_of(joined(rows, {product.depth}))) / static_cast<double>(innermost);
  return copied <= kMaxStoredElements && (innermost < kLongReduction || copied <= 2 * partial_sums);
}

// Null where the sums are better left as they are.
Expr flattened(Program& program, const Expr& sum, const std::vector<ir::Loop>& rows) {
  std::vector<ir::Loop> loops;
  Expr term = sum;
  for (; term->op == ir::Op::Sum; term = Expr(term->term())) loops.push_back({term->id, term->extent()});
  const std::vector<Expr> extents = extents_of(loops);
  Bounds bounds(program);
  if (loops.size() < 2 || !std::ranges::all_of(extents, ir::is_length) || bounds.most(extents) < kLongReduction ||
      bounds.most(extents) > kMaxStoredElements) {
    return nullptr;
  }
  const ir::Loop depth = program.add_loop(product(extents));
  const std::vector<Expr> positions = unflatten(ir::index(depth.index), extents);
  std::map<int, Expr> by_depth;
  for (size_t i = 0; i < loops.size(); ++i) by_depth[loops[i].index] = positions[i];
  const Expr flat = ir::reduce(ir::Op::Sum, depth.index, depth.extent, ir::substitute(term, by_depth));
  const auto contraction = match_contraction(program, flat, rows);
  return contraction && is_worthwhile(*contraction, rows, bounds.most(extents.back()), bounds) ? flat : nullptr;
}

}  // namespace

void flatten_convolutions(Program& program, ir::Statements& statements) {
  if (program.target.is_host() || !program.dense) return;
  for (ir::Statement& statement : statements) {
    if (statement.kind != ir::Statement::Kind::Define || statement.loops.size() > kMaxRows) continue;
    statement.value = replace_outermost(statement.value, [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      const Expr flat = flattened(program, expr, statement.loops);
      return flat ? flat : expr;
    });
  }
}

}  // namespace tilewright::planning
