#include "compiler/planning/groups.h"

#include "compiler/planning/algebra.h"

namespace tilewright::planning {

using ir::Expr;
using ir::Op;

std::optional<int64_t> group_length(const Expr& expr, int index) {
  if (expr->op != Op::Div || !is_index(expr->operands[0], index)) return std::nullopt;
  const int64_t length = constant_of(expr->operands[1]).value_or(0);
  return length > 1 && length <= plan::kMaxExtent ? std::optional(length) : std::nullopt;
}

Expr with_group(const Expr& root, int index, int64_t length, const Expr& group, const Expr& member) {
  const Expr remainder = ir::index(index) % length;
  return replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (group_length(expr, index) == length) return group;
    return ir::equal(expr, remainder) ? member : nullptr;
  });
}

ir::Statement split_into_groups(Program& program, ir::Statement statement, size_t position, int64_t length,
                                const Expr& groups) {
  const int whole = statement.loops[position].index;
  const std::vector<ir::Loop> loops = program.loops_over({groups, ir::integer(length)});
  const Expr group = ir::index(loops[0].index);
  const Expr member = ir::index(loops[1].index);
  transform(statement, [&](const Expr& root) {
    return ir::substitute(with_group(root, whole, length, group, member), {{whole, group * length + member}});
  });
  statement.loops.insert(statement.loops.erase(statement.loops.begin() + position), loops.begin(), loops.end());
  return statement;
}

}  // namespace tilewright::planning
