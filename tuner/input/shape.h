// Reads shapes as users and the database write them: `m=1..4096,k=11008`. Mistakes are UserErrors.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/common/box.h"

namespace tilewright::tuner {

using SizeBindings = std::map<std::string, SizeRange>;

SizeBindings parse_shape(std::string_view text);

// Every size must be bound, and nothing else.
Box bind_sizes(const std::vector<std::string>& sizes, const SizeBindings& bindings);

// Both of the above, for a shape that the database holds.
Box parse_box(const std::vector<std::string>& sizes, std::string_view text);

// As `bind_sizes`, but also refuses tensors beyond the limits, and fixed sizes that the operator does not allow.
Box checked_box(const ir::Operator& op, const SizeBindings& bindings);

}  // namespace tilewright::tuner
