#include "schedules/families/families.h"

namespace tilewright::schedules {

using namespace planning;

Families families_for(const Program& program, const Step& step) {
  Families families;
  if (const auto* loop = std::get_if<LoopStep>(&step)) {
    add_sequential(program, *loop, families);
    add_scatter(program, *loop, families);
    add_recurrence(program, *loop, families);
  } else if (const Nest& nest = std::get<Nest>(step); has_shared_tensors(program, nest)) {
    add_block(program, nest, families);
  } else {
    add_pointwise(program, nest, families);
    add_reductions(program, nest, families);
    add_contraction(program, nest, families);
  }
  return families;
}

ir::Expr value_before(const Program& program, const LoopStep& step, const std::vector<ir::Expr>& indices) {
  const ir::Expr read = program.read(step.statement.target, indices);
  return step.starts_at_zero ? ir::number(0, read->type) : read;
}

}  // namespace tilewright::schedules
