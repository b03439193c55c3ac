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

constexpr int64_t kLeastSide = 16;
constexpr size_t kMaxRows = 4;  // An operand's copy must have few enough axes for a tensor map.

// Each operand will be copied, with an element for each value of the indices that it uses.
bool is_worthwhile(const Contraction& product, const std::vector<ir::Loop>& rows, Bounds& bounds) {
  for (int side = 0; side < 2; ++side) {
    std::vector<ir::Loop> used = joined(rows, {product.depth});
    std::erase_if(used, [&](const ir::Loop& loop) { return !ir::uses_index(product.operands[side], loop.index); });
    if (bounds.most(product.axes[side].extent) < kLeastSide || bounds.most(extents_of(used)) > kMaxStoredElements) {
      return false;
    }
  }
  return true;
}

// Null where the sums are better left as they are.
Expr flattened(Program& program, const Expr& sum, const std::vector<ir::Loop>& rows) {
  std::vector<ir::Loop> loops;
  Expr term = sum;
  for (; term->op == ir::Op::Sum; term = Expr(term->term())) loops.push_back({term->id, term->extent()});
  const std::vector<Expr> extents = extents_of(loops);
  const auto is_length = [](const Expr& extent) { return ir::is_size_expr(extent) && !ir::may_be_negative(extent); };
  Bounds bounds(program);
  // A long innermost sum is a product by itself.
  if (loops.size() < 2 || !std::ranges::all_of(extents, is_length) || bounds.most(extents.back()) >= kLongReduction ||
      bounds.most(extents) < kLongReduction || bounds.most(extents) > kMaxStoredElements) {
    return nullptr;
  }
  const ir::Loop depth = program.add_loop(product(extents));
  const std::vector<Expr> positions = unflatten(ir::index(depth.index), extents);
  std::map<int, Expr> by_depth;
  for (size_t i = 0; i < loops.size(); ++i) by_depth[loops[i].index] = positions[i];
  const Expr flat = ir::reduce(ir::Op::Sum, depth.index, depth.extent, ir::substitute(term, by_depth));
  const auto contraction = match_contraction(program, flat, rows);
  return contraction && is_worthwhile(*contraction, rows, bounds) ? flat : nullptr;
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
