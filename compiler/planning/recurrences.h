// A `for` that runs along one axis of its target, and makes each element from the one before.
#pragma once

#include <optional>

#include "compiler/planning/program.h"

namespace tilewright::planning {

// How such a `for` runs. Its other loops each span an axis of the target.
struct Course {
  std::vector<ir::Loop> rows;  // In the order of the target's axes.
  ir::Loop time;
  size_t axis = 0;
  bool is_reversed = false;
  int64_t skipped = 0;  // Elements before the first that it writes. It writes all after that.
};

// Nothing unless each read of the target is of the element being written or, after the first turn, of the one before.
std::optional<Course> course_of(const Program& program, const ir::Statement& statement);

// `expr`, a turn of `time` earlier.
ir::Expr turn_before(const ir::Expr& expr, const ir::Loop& time);
// `expr` in any turn but the first.
ir::Expr after_first_turn(const Program& program, const ir::Expr& expr, const ir::Loop& time);

// Such a `for` takes in the statements that gave its target first values, such as zeros or a first column. It then
// writes the whole target, and in its first turn the element before is out of range.
void absorb_first_values(Program& program, ir::Statements& statements);

// A `for` that assigns a slice, at least one element in `least_share`, as a definition of the whole target.
std::optional<ir::Statement> as_definition_by_slice(Program& program, const ir::Statement& loop, double least_share);

// What a sum, a product, a maximum or a minimum gives over no terms.
ir::Expr over_nothing(const ir::Expr& reduction);
// The `for` that leaves such a reduction's partial results in `target`. `term` is of the element at `indices`.
ir::Statement running(const Program& program, const ir::Expr& reduction, const ir::Expr& term, int target,
                      const std::vector<ir::Loop>& loops, const std::vector<ir::Expr>& indices, const ir::Loop& time);

}  // namespace tilewright::planning
