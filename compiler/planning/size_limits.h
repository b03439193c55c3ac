// Upper limits on integer expressions that are made of sizes, and so can be dimensions.
#pragma once

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

class SizeLimits {
 public:
  // For expressions within `loops`, outermost first. `stored` has the limits of some tensors' elements.
  SizeLimits(const Program& program, const std::map<int, ir::Expr>& stored, const std::vector<ir::Loop>& loops);

  // At least `expr` and 0. Null where only data limits it.
  ir::Expr length(const ir::Expr& expr);

 private:
  ir::Expr of(const ir::Expr& expr);
  ir::Expr of_reduction(const ir::Expr& expr);
  ir::Expr by_structure(const ir::Expr& expr);
  void bind(const ir::Loop& loop);

  const std::map<int, ir::Expr>& stored_;
  Bounds bounds_;
  ir::ExprMap<ir::Expr> known_;
};

}  // namespace tilewright::planning
