#include <algorithm>
#include <set>

#include "compiler/ir/narrow_floats.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/fp8_products.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/narrow_lets.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/rankings.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// A statement with the owners of what it reads, so that a search for readers walks no others.
struct Entry {
  ir::Statement statement;
  std::set<int> sources;
};

// Recomputing a transcendental function for each element that it is broadcast to can cost more than a launch.
bool is_cheaper_stored(const Program& program, const ir::Statement& definition, const ir::Statement& reader) {
  // So can gathering a ranking's values again for each term: they stay in its block's shared memory.
  if (has_reduction(reader.value) && is_float(definition.value->type) && reads_order(program, definition.value))
    return true;
  const bool is_slow = ir::any_node(definition.value, [](const Expr& expr) {
    return expr->op == Op::Pow || expr->op == Op::Sin || expr->op == Op::Cos || expr->op == Op::Erf;
  });
  Bounds bounds(program);
  const double uses = bounds.most(extents_of(reader.loops));
  return is_slow && uses > 0x1p22 && uses > 8 * bounds.most(extents_of(definition.loops));
}

// A long formula often spells the same positions many times over. They would count as many.
ir::Statement with_equal_nodes_shared(ir::Statement statement) {
  if (node_count(statement.value) <= kMaxInlinedNodes / 2) return statement;
  ir::ExprSet seen;
  statement.value = ir::rewrite(statement.value, [&](const Expr& expr) { return *seen.insert(expr).first; });
  return statement;
}

ir::Statement inlined(const Program& program, const ir::Statement& definition, ir::Statement reader) {
  Bounds bounds = bounds_in(program, reader);
  transform(reader, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      if (expr->op != Op::Read || expr->id != definition.target) return expr;
      return written_out(program, definition, expr, bounds);
    });
  });
  return reader;
}

// How many results of reductions the statement at `position` reads.
int reductions_read(const std::vector<Entry>& entries, size_t position) {
  return std::count_if(entries.begin(), entries.begin() + position, [&](const Entry& earlier) {
    return has_reduction(earlier.statement.value) && entries[position].sources.contains(earlier.statement.target);
  });
}

// A call's 16-bit or 8-bit result that follows from a reduction is stored by that one's launch, where a product would
// otherwise copy its operand in another. Exponentials are left for sweeps.
bool is_ready_operand(const Program& program, const std::vector<Entry>& entries, size_t position,
                      const ir::Statement& reader) {
  const ir::Statement& definition = entries[position].statement;
  const ir::Tensor& tensor = program.tensor(definition.target);
  if (ir::is_fp8(tensor.type) && definition.value->op != Op::Read && reductions_read(entries, position) > 0) {
    return ir::any_node(reader.value, [&](const Expr& expr) {
      return expr->op == Op::Sum && fp8_factors(program, expr->term()) && ir::reads_tensor(expr, definition.target);
    });
  }
  if (tensor.role != ir::Role::Let || !is_half(tensor.type) || definition.value->op == Op::Read ||
      reductions_read(entries, position) == 0 ||
      ir::any_node(definition.value, [](const Expr& expr) { return expr->op == Op::Exp; })) {
    return false;
  }
  return ir::any_node(reader.value, [&](const Expr& expr) {
    const auto product = expr->op == Op::Sum && reader.kind == ir::Statement::Kind::Define
                             ? match_contraction(program, expr, reader.loops)
                             : std::nullopt;
    return product && std::ranges::any_of(product->operands,
                                          [&](const Expr& operand) { return is_read_of(operand, definition.target); });
  });
}

// The statements that read what statement `position` defines, if they can compute it themselves.
std::optional<std::vector<size_t>> readers_to_inline(const Program& program, const std::vector<Entry>& entries,
                                                     size_t position) {
  const auto& [definition, sources] = entries[position];
  if (definition.kind != ir::Statement::Kind::Define || has_reduction(definition.value) ||
      is_narrowed(program, definition.target)) {
    return std::nullopt;
  }
  std::vector<size_t> readers;
  bool sources_changed = false;
  for (size_t i = position + 1; i < entries.size(); ++i) {
    const ir::Statement& statement = entries[i].statement;
    const bool changes_source = sources.contains(program.owner(statement.target));
    const bool rewrites = statement.target == definition.target;
    if (rewrites && (statement.kind != ir::Statement::Kind::Define || changes_source)) return std::nullopt;
    const bool may_read = entries[i].sources.contains(program.owner(definition.target));
    if (const size_t reads = may_read ? reads_of(statement, definition.target).size() : 0; reads > 0) {
      // Only a definition of the source itself, not of a view of it, is later buffered where it reads that elsewhere.
      const bool sees_old_source = statement.kind == ir::Statement::Kind::Define && sources.contains(statement.target);
      if (sources_changed || (changes_source && !sees_old_source) ||
          reads * node_count(definition.value) + node_count(statement.value) > kMaxInlinedNodes ||
          (has_reduction(statement.value) && reductions_read(entries, position) >= kMaxChainedReductions) ||
          is_cheaper_stored(program, definition, statement) ||
          is_ready_operand(program, entries, position, statement)) {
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

// Where a definition in place goes once its readers compute it themselves: past those, and past the statements that
// follow on from them and could not otherwise compute them in turn.
size_t place_after(const Program& program, const std::vector<Entry>& entries, size_t position,
                   const std::vector<size_t>& readers) {
  const Entry& moved = entries[position];
  std::set<int> pointwise;
  for (size_t reader : readers) {
    const ir::Statement& statement = entries[reader].statement;
    if (program.tensor(statement.target).role == ir::Role::Let && !has_reduction(statement.value))
      pointwise.insert(statement.target);
  }
  size_t place = readers.back() + 1;
  for (size_t i = place; i < entries.size() && !pointwise.empty(); ++i) {
    const auto& [statement, sources] = entries[i];
    if (sources.contains(program.owner(moved.statement.target)) ||
        moved.sources.contains(program.owner(statement.target)))
      break;
    if (std::ranges::none_of(sources, [&](int source) { return pointwise.contains(source); })) continue;
    place = i + 1;
    if (program.tensor(statement.target).role == ir::Role::Let && !has_reduction(statement.value))
      pointwise.insert(statement.target);
  }
  return place;
}

}  // namespace

Expr written_out(const Program& program, const ir::Statement& definition, const Expr& read, Bounds& bounds) {
  const ir::Tensor& tensor = program.tensor(definition.target);
  std::map<int, Expr> positions;
  for (size_t axis = 0; axis < definition.loops.size(); ++axis)
    positions[definition.loops[axis].index] = read->operands[axis];
  return choose(bounds.simplify(in_range(read->operands, tensor.shape)),
                ir::substitute(ir::cast(tensor.type, definition.value), positions), ir::number(0, read->type));
}

void inline_definitions(const Program& program, ir::Statements& statements) {
  const auto entry_of = [&](const ir::Statement& statement) {
    return Entry{with_equal_nodes_shared(statement), program.owners_read(statement)};
  };
  std::vector<Entry> entries;
  for (const ir::Statement& statement : statements) entries.push_back(entry_of(statement));
  for (size_t i = 0; i < entries.size();) {
    const ir::Statement& definition = entries[i].statement;
    const auto readers = readers_to_inline(program, entries, i).value_or(std::vector<size_t>{});
    for (size_t reader : readers) entries[reader] = entry_of(inlined(program, definition, entries[reader].statement));
    if (!readers.empty() && ir::reads_tensor(definition.value, definition.target)) {
      // The readers now need the old values.
      std::rotate(entries.begin() + i, entries.begin() + i + 1,
                  entries.begin() + place_after(program, entries, i, readers));
    } else {
      ++i;
    }
  }
  for (size_t i = 0; i < entries.size(); ++i) statements[i] = entries[i].statement;
  drop_unread_values(program, statements);
}

void drop_unread_values(const Program& program, ir::Statements& statements) {
  std::set<int> needed;
  for (int id = 0; id < program.tensor_count(); ++id) {
    if (program.tensor(id).role != ir::Role::Let) needed.insert(id);
  }
  ir::Statements kept;
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    if (!needed.contains(program.owner(statement->target))) continue;
    if (statement->kind == ir::Statement::Kind::Define) needed.erase(statement->target);
    needed.merge(program.owners_read(*statement));
    kept.push_back(*statement);
  }
  statements.assign(kept.rbegin(), kept.rend());
}

}  // namespace tilewright::planning
