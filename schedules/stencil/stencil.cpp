#include "schedules/stencil/stencil.h"

#include "compiler/planning/algebra.h"

namespace tilewright::schedules {

using namespace planning;

ir::Expr TiledStencil::count(const ir::Loop& loop) const { return ceil_div(loop.extent, span(loop.index)); }

ir::Expr TiledStencil::box_count() const {
  ir::Expr boxes = ir::integer(1);
  for (const ir::Loop& row : nest.rows) boxes = boxes * count(row);
  return boxes;
}

int TiledStencil::results_in_box() const {
  int results = 1;
  for (const ir::Loop& row : nest.rows) results *= span(row.index);
  return results;
}

NestedReduction::NestedReduction(const ir::Expr& outermost) : term(outermost) {
  do {
    loops.push_back({term->id, term->extent()});
    term = ir::Expr(term->term());
  } while (term->op == outermost->op && term->cast_type == outermost->cast_type && !ir::is_arg_reduction(term->op));
}

std::vector<ir::Expr> outer_reductions(const Nest& nest) {
  std::vector<ir::Expr> found;
  for (const ir::Expr& root : expressions_of(nest)) {
    for (const ir::Expr& reduction : outermost(root, [](const ir::Expr& expr) { return ir::is_reduction(expr->op); }))
      add_distinct(found, reduction);
  }
  return found;
}

std::vector<ir::Expr> direct_reads(const std::vector<ir::Expr>& roots) {
  std::vector<ir::Expr> found;
  for (const ir::Expr& root : roots) {
    replace_outermost(root, [&](const ir::Expr& expr) {
      if (is_read(expr)) add_distinct(found, expr);
      return ir::is_reduction(expr->op) ? expr : nullptr;
    });
  }
  return found;
}

}  // namespace tilewright::schedules
