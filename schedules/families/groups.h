// Products over groups of rows: the sort that makes the groups, and what `contraction` adds for them.
#pragma once

#include "compiler/planning/routing.h"
#include "schedules/families/family.h"
#include "schedules/product/operands.h"

namespace tilewright::schedules {

void add_routing(const planning::Program& program, const planning::Routing& routing, Families& families);
void add_contraction(const planning::Program& program, const planning::GroupedProduct& grouped, Families& families);

// Threads load the sorted rows from where they lie, in place of a launch that copies them.
struct GatheringProduct {
  planning::GroupedProduct grouped;
};

std::optional<PreparedProduct> prepare_product(planning::Program& program, const planning::GroupedProduct& grouped);
std::optional<PreparedProduct> prepare_product(planning::Program& program, const GatheringProduct& gathering);
// The copies that it replaces, if they may have nothing to do. Only timing shows whether the rows are in order.
Launches idle_copies(planning::Program& program, const GatheringProduct& gathering);
// Cuts each group of `work`, which has its tiling, into tiles of m. The launch lists them, with no gap for an empty
// group.
TiledNest list_tiles(planning::Program& program, const planning::Routing& routing, TiledProduct& work);

}  // namespace tilewright::schedules
