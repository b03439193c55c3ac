// An operand that is made in registers: of one tile of codes, and of scales and zero points, which are called sides.
#pragma once

#include "compiler/planning/advice.h"
#include "schedules/product/product.h"

namespace tilewright::schedules {

// What the operand is part of.
class TileSource {
 public:
  virtual ~TileSource() = default;
  // False, with no change, unless the copy engine can fetch them all.
  virtual bool add_tiles(const std::vector<TileRead>& tiles) = 0;
  // A read of `value` from the workspace, or null. `group` is 0 for a value that does not depend on k.
  virtual ir::Expr copied(const ir::Expr& value, ElementType type, int group) = 0;
};

// The operand of `side` as f32 arithmetic on reads, which stand for the values of their tiles. Null if it has no such
// form. `advice` says why codes or sides cannot be read where they lie.
ir::Expr as_coded_operand(planning::Program& program, const planning::Contraction& product, int side,
                          TileSource& source, planning::Refusals& advice);

}  // namespace tilewright::schedules
