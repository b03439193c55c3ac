#include "compiler/planning/normalize.h"

#include <algorithm>
#include <set>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/merge_axes.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using Kind = ir::Statement::Kind;

bool is_written_before(const Program& program, int tensor, size_t statement) {
  return std::any_of(program.op.statements.begin(), program.op.statements.begin() + statement,
                     [&](const ir::Statement& earlier) { return program.owner(earlier.target) == tensor; });
}

bool is_unwritten_output(const Program& program, int tensor, size_t statement) {
  const ir::Role role = program.tensor(tensor).role;
  return (role == ir::Role::Output || role == ir::Role::Let) &&
         !is_written_before(program, program.owner(tensor), statement);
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

// A `for` that assigns a large slice, such as one half or every second element, as a definition of the whole target.
// Those of several slices then inline into one.
std::optional<ir::Statement> as_definition_by_slice(Program& program, const ir::Statement& loop) {
  constexpr int kLeastShare = 8;
  const std::vector<Expr> shape = program.tensor(loop.target).shape;
  Bounds bounds(program);
  if (loop.kind != Kind::Assign || has_reduction(loop.value) || !reads_of(loop, loop.target).empty() ||
      !std::ranges::all_of(extents_of(loop.loops), ir::is_size_expr) ||
      bounds.most(extents_of(loop.loops)) * kLeastShare < bounds.most(shape)) {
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

Expr with_zero_for_unwritten(const Program& program, size_t position, const Expr& root) {
  const ir::Statement& statement = program.op.statements[position];
  return ir::rewrite(root, [&](const Expr& expr) {
    const bool is_zero = expr->op == ir::Op::Read && is_unwritten_output(program, expr->id, position) &&
                         (expr->id != statement.target || statement.kind == Kind::Define);
    return is_zero ? ir::number(0, expr->type) : expr;
  });
}

}  // namespace

void widen_packed_targets(Program& program) {
  for (int id = 0, count = program.op.tensors.size(); id < count; ++id) {
    const ir::Tensor packed = program.tensor(id);
    if (!is_packed(packed.type) || (packed.role != ir::Role::Output && packed.role != ir::Role::InOut)) continue;
    const int wide = program.add_temporary(packed.name, ElementType::I8, packed.shape);
    for (ir::Statement& statement : program.op.statements) {
      transform(statement, [&](const Expr& root) {
        return ir::rewrite(root, [&](const Expr& expr) {
          return expr->op == ir::Op::Read && expr->id == id ? program.read(wide, expr->operands) : expr;
        });
      });
      if (statement.target != id) continue;
      statement.target = wide;
      statement = as_assignment(program, statement);
      statement.value = ir::cast(packed.type, statement.value);
    }
    if (packed.role == ir::Role::InOut) {
      const auto loops = program.loops_over(packed.shape);
      program.op.statements.insert(program.op.statements.begin(),
                                   program.define(wide, loops, program.read(id, indices_of(loops))));
    }
    std::vector<Expr> shape = packed.shape;
    shape.back() = ceil_div(shape.back(), 2);
    const auto loops = program.loops_over(shape);
    const auto nibble = [&](int which) {
      std::vector<Expr> indices = indices_of(loops);
      indices.back() = indices.back() * 2 + which;
      return program.read(wide, indices) % 16;
    };
    program.op.statements.push_back(
        program.define(program.view(id, ElementType::U8, shape), loops, nibble(0) + nibble(1) * 16));
  }
}

bool starts_at_zero(const Program& program, size_t statement) {
  return is_unwritten_output(program, program.op.statements[statement].target, statement);
}

void simplify_loops(Program& program) {
  auto& statements = program.op.statements;
  std::set<int> sliced;  // Written by nothing but slices so far.
  for (size_t i = 0; i < statements.size(); ++i) {
    const bool may_slice = sliced.erase(statements[i].target) > 0 || starts_at_zero(program, i);
    if (statements[i].kind != Kind::Define) {
      statements[i] = as_accumulation(program, statements[i]);
      if (auto definition = as_definition(program, statements[i], starts_at_zero(program, i))) {
        statements[i] = *definition;
      } else if (auto whole = may_slice ? as_definition_by_slice(program, statements[i]) : std::nullopt) {
        statements[i] = *whole;
        sliced.insert(whole->target);
      }
    }
    transform(statements[i], [&](const Expr& root) { return with_zero_for_unwritten(program, i, root); });
  }
  for (size_t id = 0; id < program.op.tensors.size(); ++id) {
    if (program.tensor(id).role == ir::Role::Output && is_unwritten_output(program, id, statements.size())) {
      statements.push_back(program.define(id, program.loops_over(program.tensor(id).shape), ir::integer(0)));
    }
  }
}

void buffer_in_place_definitions(Program& program) {
  std::vector<ir::Statement> statements;
  for (ir::Statement statement : std::vector(program.op.statements)) {
    const auto is_elsewhere = [&](const Expr& read) { return !same_values(read->operands, statement.indices); };
    const bool reduces_itself = ir::any_node(statement.value, [&](const Expr& expr) {
      return ir::is_reduction(expr->op) && ir::reads_tensor(expr, statement.target);
    });
    if (statement.kind == Kind::Define &&
        (reduces_itself || std::ranges::any_of(reads_of(statement, statement.target), is_elsewhere))) {
      const ir::Tensor target = program.tensor(statement.target);
      const int buffer = program.add_temporary(target.name, target.type, target.shape);
      statements.push_back(program.define(buffer, statement.loops, statement.value));
      const auto loops = program.loops_over(target.shape);
      statement = program.define(statement.target, loops, program.read(buffer, indices_of(loops)));
    }
    statements.push_back(statement);
  }
  program.op.statements = statements;
}

void normalize(Program& program) {
  widen_packed_targets(program);
  simplify_loops(program);
  inline_definitions(program);
  merge_nested_reductions(program);
  hoist_reductions(program);
  inline_definitions(program);
  buffer_in_place_definitions(program);
}

}  // namespace tilewright::planning
