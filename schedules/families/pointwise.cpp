// Statements without reductions, gathers included: vectors along the output's last axis.
#include <algorithm>

#include "schedules/families/families.h"
#include "schedules/families/tiled_family.h"

namespace tilewright::schedules {

namespace {

// A tile spans the last two rows, so the row along which a transposed tensor is contiguous goes last but one.
planning::Nest with_transposes_in_tile(const planning::Program& program, planning::Nest nest) {
  if (nest.rows.size() < 3) return nest;
  const auto last = nest.rows.end() - 1;
  for (const ir::Expr& access : planning::accesses_of(program, nest)) {
    const auto along = std::find_if(nest.rows.begin(), last,
                                    [&](const ir::Loop& row) { return is_contiguous(program, access, row.index); });
    if (along == last || !ir::uses_index(access, last->index)) continue;
    std::rotate(along, along + 1, last);
    break;
  }
  return nest;
}

class PointwiseFamily : public TiledFamily {
 public:
  PointwiseFamily(const planning::Program& program, const planning::Nest& nest)
      : TiledFamily("pointwise", program, with_transposes_in_tile(program, nest), false) {
    if (program.target.capability >= 90 && program.dense) knobs_.push_back({"warm", &Tiling::warm, {1, 0}, {}, true});
  }
};

}  // namespace

void add_pointwise(const planning::Program& program, const planning::Nest& nest, Families& families) {
  if (shareable_loops(program, nest).empty()) families.push_back(std::make_unique<PointwiseFamily>(program, nest));
}

}  // namespace tilewright::schedules
