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
    const Nest tiled = with_enough_in_a_block(program, nest);
    add_pointwise(program, tiled, families);
    add_reductions(program, tiled, families);
    add_contraction(program, nest, families);
  }
  return families;
}

}  // namespace tilewright::schedules
