// A family whose knobs are the tiling of one nest.
#pragma once

#include <utility>

#include "schedules/families/family.h"
#include "schedules/tiling/tiling_cost.h"
#include "schedules/tiling/tiling_rules.h"

namespace tilewright::schedules {

class TiledFamily : public FamilyOf<Tiling> {
 public:
  TiledFamily(std::string name, const planning::Program& program, planning::Nest nest, bool along)
      : FamilyOf(std::move(name), program), nest_(std::move(nest)), rules_(program, nest_) {
    knobs_ = rules_.knobs(along);
    defaults_.along = along ? 1 : 0;
  }

 protected:
  const char* object_to(const Tiling& tiling) const override { return rules_.objection(tiling); }

  Model model_at(const SizePoint& point) const override {
    return [cost = TilingCost(program_, nest_, point)](const Tiling& tiling) { return cost.microseconds(tiling); };
  }

  Launches launches(const Tiling& tiling, planning::Program&) const override { return {TiledNest{nest_, tiling}}; }

  planning::Nest nest_;
  TilingRules rules_;
};

}  // namespace tilewright::schedules
