// The order of a nest's rows decides which one its threads run along.
#pragma once

#include "compiler/planning/nest.h"

namespace tilewright::planning {

// Where a reduction's results are stored with their axes permuted, as a channels-last convolution from PyTorch is, its
// rows take that order, unless it reads along the last of its own.
void order_rows_like_results(Nest& nest);

}  // namespace tilewright::planning
