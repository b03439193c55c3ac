// FMAs are slower where both operands lie along k, so one of them may be transposed into the workspace first.
#pragma once

#include "schedules/product/operands.h"

namespace tilewright::schedules {

struct TurnedProduct {
  planning::Nest nest;
};

bool gains_by_turning(const planning::Program& program, const TiledProduct& work);

// Of a nest whose product does.
std::optional<PreparedProduct> prepare_product(planning::Program& program, const TurnedProduct& turned);

}  // namespace tilewright::schedules
