#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/recurrences.h"
#include "compiler/planning/scatter_into_outputs.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using Kind = ir::Statement::Kind;

// A `for` that assigns a large slice, such as one half or every second element, becomes a definition. Those of several
// slices then inline into one.
constexpr int kLeastShare = 8;

bool is_unwritten_output(const Program& program, int tensor, std::span<const ir::Statement> earlier) {
  const ir::Role role = program.tensor(tensor).role;
  const auto writes = [&](const ir::Statement& statement) {
    return program.owner(statement.target) == program.owner(tensor);
  };
  // The writer is mostly close by.
  return (role == ir::Role::Output || role == ir::Role::Let) && std::none_of(earlier.rbegin(), earlier.rend(), writes);
}

// The definition that does what a `for` does, if there is one.
std::optional<ir::Statement> as_definition(const Program& program, const ir::Statement& loop, bool from_zero) {
  const ir::Tensor& target = program.tensor(loop.target);
  std::vector<ir::Loop> axes;
  std::vector<ir::Loop> summed = loop.loops;
  for (size_t axis = 0; axis < loop.indices.size(); ++axis) {
    const auto found = std::ranges::find_if(summed, [&](const ir::Loop& candidate) {
      return is_index(loop.indices[axis], candidate.index) && same_value(candidate.extent, target.shape[axis]);
    });
    if (found == summed.end()) return std::nullopt;
    axes.push_back({found->index, target.shape[axis]});
    summed.erase(found);
  }
  const std::vector<Expr> reads = reads_of(loop, loop.target);
  const auto is_own_element = [&](const Expr& read) { return same_values(read->operands, loop.indices); };
  if (summed.empty() ? !std::ranges::all_of(reads, is_own_element) : !is_reorderable_sum(program, loop)) {
    return std::nullopt;
  }
  Expr value = loop.value;
  for (auto inner = summed.rbegin(); inner != summed.rend(); ++inner) {
    value = ir::reduce(ir::Op::Sum, inner->index, inner->extent, value);
  }
  if (loop.kind == Kind::Accumulate && !from_zero) value = program.read(loop.target, loop.indices) + value;
  return program.define(loop.target, axes, value);
}

void read_unwritten_as_zero(const Program& program, ir::Statement& statement, std::span<const ir::Statement> earlier) {
  transform(statement, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      const bool is_zero = expr->op == ir::Op::Read && is_unwritten_output(program, expr->id, earlier) &&
                           (expr->id != statement.target || statement.kind == Kind::Define);
      return is_zero ? ir::number(0, expr->type) : expr;
    });
  });
}

}  // namespace

std::optional<ir::Statement> as_definition_by_slice(Program& program, const ir::Statement& loop, double least_share) {
  const std::vector<Expr> shape = program.tensor(loop.target).shape;
  Bounds bounds(program);
  if (loop.kind != Kind::Assign || has_reduction(loop.value) || !reads_of(loop, loop.target).empty() ||
      !std::ranges::all_of(extents_of(loop.loops), ir::is_size_expr) ||
      bounds.most(extents_of(loop.loops)) * least_share < bounds.most(shape)) {
    return std::nullopt;
  }
  const std::vector<ir::Loop> axes = program.loops_over(shape);
  std::map<int, Expr> iteration;
  Expr is_written = ir::boolean(true);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& position = loop.indices[axis];
    const Expr own = ir::index(axes[axis].index);
    if (ir::is_size_expr(position)) {
      is_written = both(is_written, equals(own, position));
      continue;
    }
    if (position->free_indices.size() != 1) return std::nullopt;
    const ir::Loop& along = *std::ranges::find(loop.loops, position->free_indices[0], &ir::Loop::index);
    const int64_t step = slope(position, along.index).value_or(0);
    const Expr first = ir::rewrite(ir::substitute(position, {{along.index, ir::integer(0)}}), folded);
    if (step < 1 || step > kLeastShare || !ir::is_size_expr(first) || iteration.contains(along.index))
      return std::nullopt;
    const Expr& number = iteration[along.index] = (own - first) / step;
    is_written =
        both(is_written, both(equals((own - first) % step, ir::integer(0)), in_range({number}, {along.extent})));
  }
  if (iteration.size() != loop.loops.size()) return std::nullopt;
  bounds.bind(axes);
  const Expr old = program.read(loop.target, indices_of(axes));
  Expr value = ir::substitute(loop.value, iteration);
  if (value->type != old->type) value = ir::cast(program.tensor(loop.target).type, value);
  return program.define(loop.target, axes, choose(bounds.simplify(is_written), value, old));
}

bool starts_at_zero(const Program& program, const ir::Statements& statements, size_t position) {
  return is_unwritten_output(program, statements[position].target, std::span(statements).first(position));
}

void simplify_loops(Program& program, ir::Statements& statements) {
  std::set<int> sliced;  // Written by nothing but slices so far.
  for (size_t i = 0; i < statements.size(); ++i) {
    ir::Statement& statement = statements[i];
    const bool follows_slices = sliced.erase(statement.target) > 0;
    if (statement.kind != Kind::Define) {
      const bool from_zero = starts_at_zero(program, statements, i);
      statement = as_accumulation(program, statement);
      if (auto definition = as_definition(program, statement, from_zero)) {
        statement = *definition;
      } else if (auto whole = from_zero || follows_slices ? as_definition_by_slice(program, statement, kLeastShare)
                                                          : std::nullopt) {
        statement = *whole;
        sliced.insert(whole->target);
      }
    }
    read_unwritten_as_zero(program, statement, std::span(statements).first(i));
  }
  for (int id = 0; id < program.tensor_count(); ++id) {
    if (program.tensor(id).role == ir::Role::Output && is_unwritten_output(program, id, statements)) {
      statements.push_back(program.define(id, program.loops_over(program.tensor(id).shape), ir::integer(0)));
    }
  }
  absorb_first_values(program, statements);
  scatter_into_outputs(program, statements);
}

}  // namespace tilewright::planning
