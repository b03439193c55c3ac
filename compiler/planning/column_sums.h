// Sums down the columns of a matrix whose rows another step reduces, as the gradients of a norm's weights are. They can
// be found in that step's pass over the matrix.
#pragma once

#include "compiler/planning/steps.h"

namespace tilewright::planning {

// Of the sums that one block keeps in shared memory.
inline constexpr int64_t kMostColumnSums = 16 * 1024;

// Spares other operators the planning.
bool may_have_column_sums(const ir::Operator& op);

// The steps of normalised statements, in which a nest over rows has such sums as stores that add to a column's element.
// These start from zero, whatever the tensor held. Empty if no sum could join a nest.
std::vector<Step> group_with_column_sums(Program& program, ir::Statements statements);

inline bool is_column_sum(const Store& store) { return store.mode == Store::Mode::AtomicAdd; }
bool has_column_sums(const Nest& nest);

}  // namespace tilewright::planning
