// Finds indices that come from data and fall outside their tensor.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/reference/host_tensor.h"

namespace tilewright::reference {

struct StrayIndex {
  std::string tensor;
  std::string message;  // A whole warning: the tensor, the axis, an offending index and what became of the access.
};

// At most one for each tensor. It evaluates indices alone, and samples those that are costly to compute.
std::vector<StrayIndex> find_stray_indices(const ir::Operator& op, const Arguments& arguments);

}  // namespace tilewright::reference
