// Turns a `for` that sums products into a definition, of which one element can be computed by itself.
#pragma once

#include <optional>
#include <span>

#include "compiler/ir/operator.h"

namespace tilewright::reference {

// Nothing unless the `for` adds floats over a loop that its indices do not use, and finding the turns that reach an
// element is cheap; or it adds 16-bit products to matrices that data chooses.
std::optional<ir::Statement> as_gathered_sum(const ir::Operator& op, const ir::Statement& loop,
                                             std::span<const int64_t> sizes);

}  // namespace tilewright::reference
