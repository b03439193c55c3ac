// Upper limits on integer expressions that are made of sizes, and so can be dimensions.
#pragma once

#include "compiler/planning/bounds.h"

namespace tilewright::planning {

class SizeLimits {
 public:
  // For expressions within `loops`, outermost first.
  SizeLimits(const Program& program, const std::vector<ir::Loop>& loops);

  // At least `expr` and 0. Null where only data limits it.
  ir::Expr length(const ir::Expr& expr);

 private:
  ir::Expr of(const ir::Expr& expr);
  ir::Expr by_structure(const ir::Expr& expr);

  Bounds bounds_;
  ir::ExprMap<ir::Expr> known_;
};

}  // namespace tilewright::planning
