// What values each input should take, judged by how the operator uses it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::reference {

struct InputRange {
  enum class Spread {
    Even,
    Centred,    // Likeliest in the middle, as activations and weights are.
    Ascending,  // From one end to the other, as offsets into another tensor are.
  };

  double low = 0;
  double high = 0;  // Not included.
  Spread spread = Spread::Even;
};

// One for each parameter.
std::vector<InputRange> input_ranges(const ir::Operator& op, std::span<const int64_t> sizes);

}  // namespace tilewright::reference
