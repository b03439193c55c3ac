#include "compiler/planning/sequential_loop.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/nest.h"

namespace tilewright::planning {

using Kind = ir::Statement::Kind;

namespace {

// Whether one of the target's indices steps with `i / 32`, and another with `i % 32`.
bool is_told_by_parts(const ir::Statement& statement, const ir::Loop& loop) {
  const ir::Expr own = ir::index(loop.index);
  const auto steps_with = [&](const ir::Expr& part) {
    constexpr int kPart = 1 << 30;
    return std::ranges::any_of(statement.indices, [&](const ir::Expr& position) {
      const ir::Expr of_part = ir::replace_outermost(
          position, [&](const ir::Expr& expr) { return ir::equal(expr, part) ? ir::index(kPart) : nullptr; });
      const int64_t step = of_part->free_indices == std::vector{kPart} ? slope(of_part, kPart).value_or(0) : 0;
      return step != 0 && step > -plan::kMaxExtent && step < plan::kMaxExtent;
    });
  };
  return ir::is_size_expr(loop.extent) && ir::any_node(statement.indices, [&](const ir::Expr& expr) {
           return expr->op == ir::Op::Mod && ir::equal(expr->operands[0], own) && constant_of(expr->operands[1]) > 0 &&
                  steps_with(expr) && steps_with(own / expr->operands[1]);
         });
}

}  // namespace

ir::Statement as_assignment(const Program& program, ir::Statement statement) {
  if (statement.kind != Kind::Accumulate) return statement;
  const ir::Expr old = program.read(statement.target, statement.indices);
  statement.value =
      old->type == ElementType::Bool ? ir::binary(ir::Op::Or, old, statement.value) : old + statement.value;
  statement.kind = Kind::Assign;
  return statement;
}

ir::Statement as_accumulation(const Program& program, ir::Statement statement) {
  if (statement.kind != Kind::Assign || statement.value->op != ir::Op::Add) return statement;
  const ir::Expr old = program.read(statement.target, statement.indices);
  for (int side = 0; side < 2; ++side) {
    if (!ir::equal(statement.value->operands[side], old)) continue;
    statement.value = ir::Expr(statement.value->operands[1 - side]);
    statement.kind = Kind::Accumulate;
    break;
  }
  return statement;
}

bool is_reorderable_sum(const Program& program, const ir::Statement& statement) {
  const ElementType type = program.tensor(statement.target).type;
  if (statement.kind != Kind::Accumulate || type == ElementType::Bool) return false;
  if (!reads_of(statement, statement.target).empty()) return false;
  if (is_float(type) || type == ElementType::I64) return true;
  Bounds bounds(program);
  bounds.bind(statement.loops);
  const Interval term = bounds.of(statement.value);
  const double largest = std::max(-static_cast<double>(term.min), static_cast<double>(term.max));
  return (term.min >= 0 || term.max <= 0) && largest * bounds.most(extents_of(statement.loops)) < 0x1p62;
}

bool covers_target(const Program& program, const ir::Statement& statement) {
  const std::vector<ir::Expr>& shape = program.tensor(statement.target).shape;
  std::vector<ir::Expr> seen;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto spans_axis = [&](const ir::Loop& loop) {
      const ir::Expr index = ir::index(loop.index);
      return same_value(loop.extent, shape[axis]) && (same_value(statement.indices[axis], index) ||
                                                      same_value(statement.indices[axis], shape[axis] - 1 - index));
    };
    const auto loop = std::ranges::find_if(statement.loops, spans_axis);
    if (loop == statement.loops.end()) return false;
    add_distinct(seen, ir::index(loop->index));
  }
  return seen.size() == shape.size() && seen.size() == statement.loops.size();
}

LoopRoles classify_loops(const ir::Statement& statement) {
  const std::vector<ir::Expr> reads = reads_of(statement, statement.target);
  LoopRoles roles;
  for (size_t axis = 0; axis < statement.indices.size(); ++axis) {
    const ir::Expr& position = statement.indices[axis];
    if (position->free_indices.size() != 1 || ir::reads_tensor(position, statement.target)) continue;
    const int index = position->free_indices[0];
    const ir::Loop& loop = *std::ranges::find(statement.loops, index, &ir::Loop::index);
    const int64_t step = slope(position, index).value_or(0);
    const bool never_repeats = step != 0 && step > -plan::kMaxExtent && step < plan::kMaxExtent;
    const bool keeps_to_itself =
        std::ranges::all_of(reads, [&](const ir::Expr& read) { return same_value(read->operands[axis], position); });
    if (never_repeats && keeps_to_itself && ir::is_size_expr(loop.extent) && !is_loop_of(roles.independent, index)) {
      roles.independent.push_back(loop);
    }
  }
  for (const ir::Loop& loop : statement.loops) {
    if (is_loop_of(roles.independent, loop.index)) continue;
    (reads.empty() && is_told_by_parts(statement, loop) ? roles.independent : roles.ordered).push_back(loop);
  }
  return roles;
}

}  // namespace tilewright::planning
