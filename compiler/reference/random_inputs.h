// Seeded inputs that are valid and representative, judged by how the operator uses each.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/reference/host_tensor.h"
#include "compiler/reference/input_ranges.h"

namespace tilewright::reference {

// Whether a large tensor of plain values, not of indices, may be `HostTensor::repeating`, which costs next to nothing.
enum class Repeats { Never, Allowed };

// Fills every input, `inout` tensor and scalar that `given` (by parameter number) lacks; outputs stay absent.
// A seed gives the same values on any machine and with any number of threads.
Arguments random_arguments(const ir::Operator& op, std::vector<int64_t> sizes, uint64_t seed,
                           const std::map<int, HostTensor>& given = {}, Repeats repeats = Repeats::Never,
                           const StatedBounds& stated = {});

}  // namespace tilewright::reference
