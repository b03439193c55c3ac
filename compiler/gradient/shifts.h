// A maximum that only keeps exponentials in range has no gradient: its contributions add up to zero.
#pragma once

#include <set>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

// Whether `expr` is a `max` or `min` reduction, or such a result after a choice, as in `max(m[i], sink)`.
bool is_extremum(const Builder& builder, const ir::Expr& expr);

// The lets of such values that could hold any others, and leave the tensors `results` as they are.
std::set<int> cancelling_shifts(const Builder& builder, const std::set<int>& results);

}  // namespace tilewright::gradient
