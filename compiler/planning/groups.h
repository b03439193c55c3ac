// Indices that fall into groups of a constant length, as `j / 128` makes them.
#pragma once

#include <optional>

#include "compiler/planning/program.h"

namespace tilewright::planning {

// The length of the groups, if `expr` is `index / length`.
std::optional<int64_t> group_length(const ir::Expr& expr, int index);

// `root` with `group` for `index / length`, and `member`, where there is one, for `index % length`.
ir::Expr with_group(const ir::Expr& root, int index, int64_t length, const ir::Expr& group,
                    const ir::Expr& member = nullptr);

// The statement with loop `position` as two: over its groups, and within one. The groups must fill the loop.
ir::Statement split_into_groups(Program& program, ir::Statement statement, size_t position, int64_t length,
                                const ir::Expr& groups);

}  // namespace tilewright::planning
