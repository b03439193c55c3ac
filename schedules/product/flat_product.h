// Makes one matrix product of a sum over several indices, or of rows over several axes, without storing its matrices.
// One operand leads: it decides the order of the indices, and comes by the chosen route.
#pragma once

#include "schedules/product/operands.h"
#include "schedules/product/patches.h"

namespace tilewright::schedules {

enum LoadRoute { kByCopy, kByTmaBoxes, kByVectors, kByElements, kTurned };
inline constexpr std::array kLoadRoutes = {"copy", "tma", "vectors", "elements", "turned"};

struct FlatProduct {
  planning::Nest nest;
  LoadRoute route;            // Neither kByCopy nor kTurned, which are the plain product's.
  planning::Refusals advice;  // The plain product's, on why it cannot unpack an operand in registers.
  Patch patch;
};

// Nothing where the route does not apply.
std::optional<PreparedProduct> prepare_product(planning::Program& program, const FlatProduct& flat);

// Whether a copy of an operand of the nest's products could be a matrix of overlapping windows.
bool expands_windows(const planning::Program& program, const planning::Nest& nest);

}  // namespace tilewright::schedules
