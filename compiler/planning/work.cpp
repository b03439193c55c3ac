#include "compiler/planning/work.h"

#include <algorithm>

namespace tilewright::planning {

using ir::Expr;

double work_of(Bounds bounds, const std::vector<ir::Loop>& loops, const Expr& value) {
  double inner = 1;
  bounds.bind(loops);
  const std::function<void(const Expr&, double)> visit = [&](const Expr& root, double count) {
    inner = std::max(inner, count);
    for (const Expr& reduction : outermost(root, [](const Expr& expr) { return ir::is_reduction(expr->op); })) {
      bounds.bind({reduction->id, reduction->extent()});
      visit(reduction->term(), count * bounds.most(reduction->extent()));
    }
  };
  visit(value, 1);
  return inner * bounds.most(extents_of(loops));
}

}  // namespace tilewright::planning
