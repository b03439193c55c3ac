// What values each input should take, judged by how the operator uses it.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::reference {

struct InputRange {
  enum class Spread {
    Even,
    Centred,     // Likeliest in the middle, as activations and weights are.
    Bits,        // Every bit is random, as in words that are taken apart.
    Ascending,   // From `low` to `high` itself, as offsets into another tensor are.
    Stratified,  // Evenly, and all different where there is room, as lengths and the pages of a table are.
  };

  double low = 0;
  double high = 0;  // Not included.
  Spread spread = Spread::Even;
};

// The least and the greatest value that a user has stated for an input, by its number.
using StatedBounds = std::map<int, std::pair<double, double>>;

// One for each parameter.
std::vector<InputRange> input_ranges(const ir::Operator& op, std::span<const int64_t> sizes,
                                     const StatedBounds& stated = {});

}  // namespace tilewright::reference
