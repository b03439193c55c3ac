#include "compiler/planning/recurrences.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;
using Kind = ir::Statement::Kind;

Expr in_first_turn(const Expr& expr, const ir::Loop& time) {
  return ir::rewrite(ir::substitute(expr, {{time.index, ir::integer(0)}}), folded);
}

Expr with_reads_of(const Expr& root, int tensor, const ir::Rewriter& replace) {
  return ir::rewrite(root, [&](const Expr& expr) { return is_read_of(expr, tensor) ? replace(expr) : expr; });
}

// What the target of the statement at `position` holds before it.
struct FirstValues {
  ir::Statement definition;    // It reads the target at most at its own element.
  std::vector<size_t> makers;  // The statements that it stands for, the last first.
};

FirstValues first_values_of(Program& program, const ir::Statements& statements, size_t position) {
  const int target = statements[position].target;
  const std::vector<ir::Loop> axes = program.loops_over(program.tensor(target).shape);
  const Expr own = program.read(target, indices_of(axes));
  FirstValues first{program.define(target, axes, own), {}};
  Expr& value = first.definition.value;
  Bounds bounds(program);
  bounds.bind(axes);
  std::set<int> changed = {};
  for (size_t i = position; i-- > 0;) {
    const ir::Statement& earlier = statements[i];
    if (!ir::reads_tensor(value, target)) return first;
    if (program.owner(earlier.target) != program.owner(target)) {
      if (program.owners_read(earlier).contains(program.owner(target))) break;
      changed.insert(program.owner(earlier.target));
      continue;
    }
    const auto whole = earlier.kind == Kind::Define ? earlier : as_definition_by_slice(program, earlier, INFINITY);
    if (!whole || whole->target != target || has_reduction(whole->value)) break;
    const auto is_changed = [&](int source) { return changed.contains(source); };
    const Expr composed =
        with_reads_of(value, target, [&](const Expr& read) { return written_out(program, *whole, read, bounds); });
    const auto strays = [&](const Expr& expr) { return is_read_of(expr, target) && !ir::equal(expr, own); };
    if (std::ranges::any_of(program.owners_read(*whole), is_changed) || ir::any_node(composed, strays) ||
        node_count(composed) > kMaxInlinedNodes) {
      break;
    }
    value = composed;
    first.makers.push_back(i);
  }
  if (starts_at_zero(program, statements, first.makers.empty() ? position : first.makers.back()))
    value = with_reads_of(value, target, [](const Expr& read) { return ir::number(0, read->type); });
  return first;
}

// States that are kept as `h[t + 1]`, after a first one that the `for` leaves alone, move to a tensor without it. Their
// turns then start where the rows of the other tensors do.
bool drop_first_element(Program& program, ir::Statements& statements, size_t position, const Course& course,
                        const ir::Statement& first) {
  const int target = first.target;
  const ir::Tensor tensor = program.tensor(target);
  if (tensor.role != ir::Role::Let || course.skipped != 1 || course.is_reversed ||
      Bounds(program).of(course.time.extent).min < 0 || ir::reads_tensor(first.value, target)) {
    return false;
  }
  const Expr own = program.read(target, statements[position].indices);
  for (const Expr& read : reads_of(statements[position], target)) {
    if (!same_values(read->operands, own->operands) &&
        !same_values(read->operands, turn_before(own, course.time)->operands))
      return false;
  }
  const std::set<int> sources = program.owners_read(first);
  for (size_t i = position + 1; i < statements.size(); ++i) {
    const ir::Statement& later = statements[i];
    const auto spans_axis = [&](const ir::Loop& loop) { return same_value(loop.extent, tensor.shape[course.axis]); };
    if (later.target == target || sources.contains(program.owner(later.target)) ||
        (ir::reads_tensor(later, target) && std::ranges::any_of(later.loops, spans_axis))) {
      return false;
    }
  }
  std::vector<Expr> shape = tensor.shape;
  shape[course.axis] = course.time.extent;
  const int rest = program.add_temporary(tensor.name, tensor.type, shape);
  for (size_t i = position; i < statements.size(); ++i) {
    Bounds bounds = bounds_in(program, statements[i]);
    transform(statements[i], [&](const Expr& root) {
      return with_reads_of(root, target, [&](const Expr& read) {
        if (i == position && same_values(read->operands, statements[i].indices))
          return written_out(program, first, read, bounds);
        std::vector<Expr> at = read->operands;
        const Expr is_first = bounds.simplify(equals(at[course.axis], ir::integer(0)));
        at[course.axis] = ir::integer(0);
        const Expr start = written_out(program, first, program.read(target, at), bounds);
        at[course.axis] = read->operands[course.axis] - 1;
        return choose(is_first, start, program.read(rest, at));
      });
    });
  }
  statements[position].target = rest;
  statements[position].indices[course.axis] = ir::index(course.time.index);
  return true;
}

// The `for` over the whole of its axis. Nothing where its first turn needs another element that the target holds.
std::optional<ir::Statement> over_whole_axis(Program& program, ir::Statement loop, const Course& course,
                                             const ir::Statement& first) {
  const int target = loop.target;
  const ir::Loop& time = course.time;
  const Expr own = program.read(target, loop.indices);
  const Expr previous = turn_before(own, time);
  Bounds bounds = bounds_in(program, loop);
  bool is_possible = true;
  loop.value = with_reads_of(loop.value, target, [&](const Expr& read) {
    if (same_values(read->operands, own->operands)) return written_out(program, first, own, bounds);
    if (same_values(read->operands, previous->operands)) return read;
    const Expr start = bounds.simplify(in_first_turn(read, time));
    const bool is_own = same_values(start->operands, in_first_turn(own, time)->operands);
    const Expr value = written_out(program, first, is_own ? own : start, bounds);
    is_possible = is_possible && (is_own || !ir::reads_tensor(value, target));
    return choose(equals(ir::index(time.index), ir::integer(0)), value, previous);
  });
  if (!is_possible) return std::nullopt;
  if (course.skipped == 0) return loop;
  const ir::Loop whole = program.add_loop(program.tensor(target).shape[course.axis]);
  const Expr turn = ir::index(whole.index);
  *std::ranges::find(loop.loops, time.index, &ir::Loop::index) = whole;
  loop.indices[course.axis] = course.is_reversed ? whole.extent - 1 - turn : turn;
  const Expr kept = ir::substitute(first.value, [&] {
    std::map<int, Expr> positions;
    for (size_t axis = 0; axis < first.loops.size(); ++axis) positions[first.loops[axis].index] = loop.indices[axis];
    return positions;
  }());
  loop.value = choose(less(turn, ir::integer(course.skipped)), kept,
                      ir::substitute(loop.value, {{time.index, turn - course.skipped}}));
  return loop;
}

}  // namespace

Expr turn_before(const Expr& expr, const ir::Loop& time) {
  return ir::substitute(expr, {{time.index, ir::index(time.index) - 1}});
}

Expr after_first_turn(const Program& program, const Expr& expr, const ir::Loop& time) {
  Bounds later(program);
  later.bind(time.index, {1, std::max<int64_t>(later.most(time.extent) - 1, 1)});
  return later.simplify(expr);
}

std::optional<Course> course_of(const Program& program, const ir::Statement& statement) {
  if (statement.kind == Kind::Define || statement.loops.size() != statement.indices.size()) return std::nullopt;
  const LoopRoles roles = classify_loops(statement);
  if (roles.ordered.size() != 1 || !ir::is_size_expr(roles.ordered[0].extent)) return std::nullopt;
  Course course{roles.independent, roles.ordered[0]};
  const std::vector<Expr>& shape = program.tensor(statement.target).shape;
  auto row = course.rows.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& position = statement.indices[axis];
    if (row != course.rows.end() && is_index(position, row->index) && same_value(row->extent, shape[axis])) {
      ++row;
      continue;
    }
    const int64_t direction = slope(position, course.time.index).value_or(0);
    if (std::abs(direction) != 1 || axis != row - course.rows.begin()) return std::nullopt;
    const Expr start = in_first_turn(position, course.time);
    const Expr skipped = direction > 0 ? start : shape[axis] - 1 - start;
    constexpr int64_t kMostSkipped = 8;
    while (course.skipped <= kMostSkipped && !same_value(skipped, ir::integer(course.skipped))) ++course.skipped;
    if (course.skipped > kMostSkipped || !same_value(course.time.extent + course.skipped, shape[axis]))
      return std::nullopt;
    course.axis = axis;
    course.is_reversed = direction < 0;
  }
  const Expr previous = turn_before(program.read(statement.target, statement.indices), course.time);
  const auto is_near = [&](const Expr& read) {
    return same_values(read->operands, statement.indices) ||
           same_values(after_first_turn(program, read, course.time)->operands, previous->operands);
  };
  const std::vector<Expr> reads = reads_of(statement, statement.target);
  return !reads.empty() && std::ranges::all_of(reads, is_near) ? std::optional(course) : std::nullopt;
}

void absorb_first_values(Program& program, ir::Statements& statements) {
  for (size_t i = 0; i < statements.size(); ++i) {
    const std::optional<Course> course = course_of(program, statements[i]);
    if (!course) continue;
    const FirstValues first = first_values_of(program, statements, i);
    statements[i] = as_assignment(program, statements[i]);
    if (!drop_first_element(program, statements, i, *course, first.definition)) {
      const auto whole = over_whole_axis(program, statements[i], *course, first.definition);
      if (!whole) continue;
      statements[i] = *whole;
    }
    for (size_t maker : first.makers) statements.erase(statements.begin() + static_cast<ptrdiff_t>(maker));
    i -= first.makers.size();
  }
}

Expr over_nothing(const Expr& reduction) {
  if (reduction->op == Op::Sum || reduction->op == Op::Product)
    return ir::number(reduction->op == Op::Sum ? 0 : 1, reduction->type);
  const bool is_maximum = reduction->op == Op::MaxOver;
  if (is_float(reduction->type)) return ir::real(is_maximum ? -INFINITY : INFINITY, reduction->type);
  const Interval limits = Interval::of_type(reduction->cast_type);
  return ir::integer(is_maximum ? limits.min : limits.max);
}

ir::Statement running(const Program& program, const Expr& reduction, const Expr& term, int target,
                      const std::vector<ir::Loop>& loops, const std::vector<Expr>& indices, const ir::Loop& time) {
  const Op op = reduction->op == Op::Sum       ? Op::Add
                : reduction->op == Op::Product ? Op::Mul
                : reduction->op == Op::MaxOver ? Op::Max
                                               : Op::Min;
  Expr before = turn_before(program.read(target, indices), time);
  // Before the first element, a read gives 0.
  if (op != Op::Add) before = choose(equals(ir::index(time.index), ir::integer(0)), over_nothing(reduction), before);
  return {Kind::Assign, target, loops, indices, ir::binary(op, before, term)};
}

}  // namespace tilewright::planning
