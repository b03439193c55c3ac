// What a family decides: the launches of a step, each with its schedule.
#pragma once

#include <variant>

#include "schedules/family.h"
#include "schedules/product/product.h"
#include "schedules/tiling/tiling.h"

namespace tilewright::schedules {

struct TiledNest {
  planning::Nest nest;
  Tiling tiling;
};

struct Launch {
  std::variant<TiledNest, TiledProduct> work;
};

// With the tiling that the cost model prefers.
Launch launch_of(planning::Program& program, planning::Nest nest);
Launch launch_of(planning::Program& program, const ir::Statement& definition);
// `target[…] = value(…)` over the whole of a tensor.
Launch fill(planning::Program& program, int target, const std::function<ir::Expr(const std::vector<ir::Expr>&)>& value);
Launch fill(planning::Program& program, int target, int64_t value);

double estimate(const planning::Program& program, const Launches& launches, const SizePoint& point);

template <typename Settings>
Launches FamilyOf<Settings>::build(const Setting& setting, planning::Program& program) const {
  return launches(decode(setting), program);
}

template <typename Settings>
typename FamilyOf<Settings>::Model FamilyOf<Settings>::model_at(const SizePoint& point) const {
  return [this, point](const Settings& settings) {
    planning::Program scratch = program_;
    return estimate(scratch, launches(settings, scratch), point);
  };
}

}  // namespace tilewright::schedules
