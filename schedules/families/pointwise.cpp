// Statements without reductions, gathers included: vectors along the output's last axis.
#include "schedules/families/families.h"
#include "schedules/families/tiled_family.h"

namespace tilewright::schedules {

namespace {

class PointwiseFamily : public TiledFamily {
 public:
  PointwiseFamily(const planning::Program& program, const planning::Nest& nest)
      : TiledFamily("pointwise", program, nest, false) {
    if (program.target.capability >= 90 && program.dense) knobs_.push_back({"warm", &Tiling::warm, {1, 0}, {}, true});
  }
};

}  // namespace

void add_pointwise(const planning::Program& program, const planning::Nest& nest, Families& families) {
  if (shareable_loops(program, nest).empty()) families.push_back(std::make_unique<PointwiseFamily>(program, nest));
}

}  // namespace tilewright::schedules
