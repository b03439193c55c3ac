// A convolution with few channels of results loads each element once for each tap, and multiplies it by little. The
// places of a *patch* instead share one larger window, and join the narrow side of the product:
//
//   y[2 * q + r] = sum[t < 4](x[2 * q + t] * w[t - r])       for       y[i] = sum[u < 3](x[i + u] * w[u])
//
// In the gradient of the weights, each place of the patch has sums of its own, which a later launch adds.
#pragma once

#include <map>
#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::schedules {

struct Patch {
  std::map<int, int> sides;  // By the index of a place.

  int places() const;
};

// The one that spares the most loads, if those are many.
std::optional<Patch> patch_for(const planning::Program& program, const planning::Nest& nest);

struct PatchedNest {
  planning::Nest product;
  std::optional<planning::Nest> after;
};

// Nothing where the operand with the windows needs a place or a tap for more than its position.
std::optional<PatchedNest> in_patches(planning::Program& program, const planning::Nest& nest, const Patch& patch);

}  // namespace tilewright::schedules
