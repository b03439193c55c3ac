#include <algorithm>
#include <cmath>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/families/scatter.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;

namespace {

constexpr int kManyColumns = 256;
constexpr double kSmallWorkspace = 0x1p20;  // Elements that any strategy may use.

// How the statement joins its value to the element. Of `t[k] = max(t[k], e)` or its `min`, it keeps only `e`.
std::optional<ir::Op> take_combination(ir::Statement& statement) {
  if (statement.kind == ir::Statement::Kind::Accumulate) return ir::Op::Add;
  const Expr value = statement.value;
  for (int side = 0; side < 2 && (value->op == ir::Op::Max || value->op == ir::Op::Min); ++side) {
    const Expr& own = value->operands[side];
    if (own->op != ir::Op::Read || own->id != statement.target || !same_values(own->operands, statement.indices))
      continue;
    statement.value = value->operands[1 - side];
    return value->op;
  }
  return std::nullopt;
}

}  // namespace

Expr KeyedSum::identity() const {
  if (combine == ir::Op::Add) return ir::number(0, term->type);
  if (is_float(term->type)) return ir::real(combine == ir::Op::Max ? -INFINITY : INFINITY, term->type);
  return ir::integer(combine == ir::Op::Max ? INT64_MIN : INT64_MAX);
}

std::optional<Scatter> match_scatter(Program& program, const LoopStep& step, bool keys_by_column) {
  ir::Statement statement = step.statement;
  const std::optional<ir::Op> combine = take_combination(statement);
  const std::vector<Expr> shape = program.tensor(statement.target).shape;
  if (!reads_of(statement, statement.target).empty() ||
      !std::ranges::all_of(extents_of(statement.loops), ir::is_size_expr))
    return std::nullopt;
  Scatter found{step, !combine};
  found.sum.combine = combine.value_or(ir::Op::Add);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto is_column = [&](const ir::Loop& loop) {
      const auto uses = [&](const Expr& position) { return ir::uses_index(position, loop.index); };
      return is_index(statement.indices[axis], loop.index) && same_value(loop.extent, shape[axis]) &&
             (keys_by_column ? !is_loop_of(found.sum.columns, loop.index)
                             : std::ranges::count_if(statement.indices, uses) == 1);
    };
    const auto column = std::ranges::find_if(statement.loops, is_column);
    found.is_key_axis.push_back(column == statement.loops.end());
    found.is_key_axis.back() ? found.key_shape.push_back(shape[axis]) : found.sum.columns.push_back(*column);
  }
  std::vector<ir::Loop> ordered = statement.loops;
  std::erase_if(ordered, [&](const ir::Loop& loop) { return is_loop_of(found.sum.columns, loop.index); });
  std::vector<Expr> extents = extents_of(ordered);
  Bounds bounds(program);
  for (Expr& extent : extents) extent = bounds.simplify(greatest(extent, ir::integer(0)));
  // Leaves room for the last tile of a sort, and for its counts.
  if (classify_loops(statement).ordered.empty() || bounds.most(extents) > plan::kMaxExtent / 4.0 ||
      bounds.most(found.key_shape) >= plan::kMaxExtent)
    return std::nullopt;

  found.sum.items = program.add_loop(product(extents));
  const std::vector<Expr> positions = unflatten(ir::index(found.sum.items.index), extents);
  std::map<int, Expr> by_item;
  for (size_t i = 0; i < ordered.size(); ++i) by_item[ordered[i].index] = positions[i];
  std::vector<Expr> keys;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    found.indices.push_back(ir::substitute(statement.indices[axis], by_item));
    if (found.is_key_axis[axis]) keys.push_back(found.indices.back());
  }
  found.sum.groups = product(found.key_shape);
  found.sum.key = choose(in_range(keys, found.key_shape), flatten(keys, found.key_shape), found.sum.groups);
  found.sum.term = ir::substitute(statement.value, by_item);
  return found;
}

Launch add_to_target(Program& program, const Scatter& scatter, const GroupTotal& total) {
  const std::vector<ir::Loop> keys = program.loops_over(scatter.key_shape);
  std::vector<ir::Loop> loops;
  size_t key = 0;
  for (bool is_key : scatter.is_key_axis)
    loops.push_back(is_key ? keys[key++] : scatter.sum.columns[loops.size() - key]);
  Expr value = total(flatten(indices_of(keys), scatter.key_shape));
  if (!scatter.step.starts_at_zero || scatter.sum.combine != ir::Op::Add)
    value = ir::binary(scatter.sum.combine, value_before(program, scatter.step, indices_of(loops)), value);
  return launch_of(program, program.define(scatter.step.statement.target, loops, value));
}

int add_partials(Program& program, const KeyedSum& sum, int parts) {
  return program.add_temporary("partial", sum.term->type,
                               joined({ir::integer(parts), sum.groups}, extents_of(sum.columns)));
}

Launch add_up_parts(Program& program, const Scatter& scatter, int partials) {
  return add_to_target(program, scatter, [&](const Expr& group) {
    const ir::Loop part = program.add_loop(program.tensor(partials).shape[0]);
    return combine_over(
        scatter.sum.combine, part,
        program.read(partials, joined({ir::index(part.index), group}, indices_of(scatter.sum.columns))));
  });
}

// Where there are few columns, parts take the items in turn, so that neighbouring threads read neighbouring items.
std::pair<ir::Loop, std::map<int, Expr>> items_of_part(Program& program, const KeyedSum& sum, const ir::Loop& part) {
  const int64_t parts = part.extent->integer;
  const ir::Loop turn = program.add_loop(ceil_div(sum.items.extent, parts));
  const Expr own = ir::index(part.index);
  const Expr step = ir::index(turn.index);
  const bool is_wide = Bounds(program).most(extents_of(sum.columns)) >= kManyColumns;
  return {turn, {{sum.items.index, is_wide ? own * turn.extent + step : step * parts + own}}};
}

const char* objection_to_parts(const Program& program, const KeyedSum& sum, int parts, double share) {
  Bounds bounds(program);
  const double items = bounds.most(sum.items.extent);
  const double columns = bounds.most(extents_of(sum.columns));
  const bool are_many = parts > 8;
  if (are_many && parts * 4.0 > items) return "the parts would be nearly empty";
  const double room = std::max((are_many ? share : 1) * items * columns, kSmallWorkspace);
  return parts > 1 && parts * columns * bounds.most(sum.groups) > room ? "the workspace would be too large" : nullptr;
}

}  // namespace tilewright::schedules
