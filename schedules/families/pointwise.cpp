// Statements without reductions, gathers included: vectors along the output's last axis.
#include "schedules/families/families.h"
#include "schedules/families/tiled_family.h"

namespace tilewright::schedules {

void add_pointwise(const planning::Program& program, const planning::Nest& nest, Families& families) {
  if (shareable_loops(program, nest).empty())
    families.push_back(std::make_unique<TiledFamily>("pointwise", program, nest, false));
}

}  // namespace tilewright::schedules
