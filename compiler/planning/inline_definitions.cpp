#include <algorithm>
#include <set>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Larger expressions are stored, which keeps the time to compile linear in an operator's length.
constexpr size_t kMaxInlinedNodes = 400;

std::set<int> tensors_read(const Program& program, const ir::Statement& statement) {
  std::set<int> tensors;
  for_each_node(statement, [&](const Expr& expr) {
    if (expr->op == Op::Read) tensors.insert(program.owner(expr->id));
  });
  return tensors;
}

// Bounds for every index of a statement. An index that two reductions bind to different extents stays unknown.
Bounds bounds_in(const Program& program, const ir::Statement& statement) {
  std::map<int, std::vector<Expr>> extents;
  for_each_node(statement, [&](const Expr& expr) {
    if (ir::is_reduction(expr->op)) add_distinct(extents[expr->id], expr->extent());
  });
  Bounds bounds(program);
  bounds.bind(statement.loops);
  for (const auto& [index, bound] : extents) {
    if (bound.size() == 1) bounds.bind({index, bound[0]});
  }
  return bounds;
}

// Recomputing a transcendental function for each element that it is broadcast to can cost more than a launch.
bool is_cheaper_stored(const Program& program, const ir::Statement& definition, const ir::Statement& reader) {
  const bool is_slow = ir::any_node(definition.value, [](const Expr& expr) {
    return expr->op == Op::Pow || expr->op == Op::Sin || expr->op == Op::Cos || expr->op == Op::Erf;
  });
  Bounds bounds(program);
  const double uses = bounds.most(extents_of(reader.loops));
  return is_slow && uses > 0x1p22 && uses > 8 * bounds.most(extents_of(definition.loops));
}

ir::Statement inlined(const Program& program, const ir::Statement& definition, ir::Statement reader) {
  const ir::Tensor& tensor = program.tensor(definition.target);
  const Expr stored = ir::cast(tensor.type, definition.value);
  Bounds bounds = bounds_in(program, reader);
  transform(reader, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      if (expr->op != Op::Read || expr->id != definition.target) return expr;
      std::map<int, Expr> positions;
      for (size_t axis = 0; axis < definition.loops.size(); ++axis) {
        positions[definition.loops[axis].index] = expr->operands[axis];
      }
      const Expr inside = bounds.simplify(in_range(expr->operands, tensor.shape));
      return choose(inside, ir::substitute(stored, positions), ir::number(0, expr->type));
    });
  });
  return reader;
}

// The statements that read what statement `position` defines, if they can compute it themselves.
std::optional<std::vector<size_t>> readers_to_inline(const Program& program, size_t position) {
  const auto& statements = program.op.statements;
  const ir::Statement& definition = statements[position];
  if (definition.kind != ir::Statement::Kind::Define || has_reduction(definition.value)) return std::nullopt;
  const std::set<int> sources = tensors_read(program, definition);
  std::vector<size_t> readers;
  bool sources_changed = false;
  for (size_t i = position + 1; i < statements.size(); ++i) {
    const ir::Statement& statement = statements[i];
    const bool changes_source = sources.contains(program.owner(statement.target));
    const bool rewrites = statement.target == definition.target;
    if (rewrites && (statement.kind != ir::Statement::Kind::Define || changes_source)) return std::nullopt;
    if (const size_t reads = reads_of(statement, definition.target).size(); reads > 0) {
      // Only a definition of the source itself, not of a view of it, is later buffered where it reads that elsewhere.
      const bool sees_old_source = statement.kind == ir::Statement::Kind::Define && sources.contains(statement.target);
      if (sources_changed || (changes_source && !sees_old_source) ||
          reads * node_count(definition.value) + node_count(statement.value) > kMaxInlinedNodes ||
          is_cheaper_stored(program, definition, statement)) {
        return std::nullopt;
      }
      // A definition in place is moved past its readers, so it stays before the first that changes a source.
      if (changes_source && sources.contains(definition.target)) break;
      readers.push_back(i);
    }
    if (rewrites) break;
    sources_changed = sources_changed || changes_source;
  }
  return readers;
}

void drop_unread_values(Program& program) {
  std::set<int> needed;
  for (size_t id = 0; id < program.op.tensors.size(); ++id) {
    if (program.tensor(id).role != ir::Role::Let) needed.insert(id);
  }
  std::vector<ir::Statement> kept;
  for (auto statement = program.op.statements.rbegin(); statement != program.op.statements.rend(); ++statement) {
    if (!needed.contains(program.owner(statement->target))) continue;
    if (statement->kind == ir::Statement::Kind::Define) needed.erase(statement->target);
    needed.merge(tensors_read(program, *statement));
    kept.push_back(*statement);
  }
  program.op.statements.assign(kept.rbegin(), kept.rend());
}

}  // namespace

void inline_definitions(Program& program) {
  auto& statements = program.op.statements;
  for (size_t i = 0; i < statements.size();) {
    const auto readers = readers_to_inline(program, i).value_or(std::vector<size_t>{});
    for (size_t reader : readers) statements[reader] = inlined(program, statements[i], statements[reader]);
    if (!readers.empty() && ir::reads_tensor(statements[i].value, statements[i].target)) {
      // The readers now need the old values.
      std::rotate(statements.begin() + i, statements.begin() + i + 1, statements.begin() + readers.back() + 1);
    } else {
      ++i;
    }
  }
  drop_unread_values(program);
}

}  // namespace tilewright::planning
