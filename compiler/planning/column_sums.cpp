#include "compiler/planning/column_sums.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "compiler/planning/advice.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/merge_axes.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/product_forms.h"
#include "compiler/planning/ranking_region.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// With fewer rows, the blocks' partial sums are as large as the matrix. With fewer columns, a row cannot fill a warp.
constexpr int64_t kFewestSummedRows = 1024;
constexpr int64_t kFewestSummedColumns = 128;

bool sums_columns(const ir::Statement& statement) {
  const auto runs_along = [&](const Expr& expr) {
    return is_read(expr) && expr->operands.size() > 1 && is_index(expr->operands.back(), statement.loops[0].index);
  };
  return statement.loops.size() == 1 && has_reduction(statement.value) && ir::any_node(statement.value, runs_along);
}

// A sum can only join an earlier step, so it goes last, with all that must follow it.
void postpone_column_sums(const Program& program, ir::Statements& statements) {
  ir::Statements late;
  std::set<int> read;
  std::set<int> written;
  for (const ir::Statement& statement : std::exchange(statements, {})) {
    std::set<int> sources = program.owners_read(statement);
    const int target = program.owner(statement.target);
    const bool waits = sums_columns(statement) || read.contains(target) || written.contains(target) ||
                       std::ranges::any_of(sources, [&](int source) { return written.contains(source); });
    (waits ? late : statements).push_back(statement);
    if (!waits) continue;
    read.merge(sources);
    written.insert(target);
  }
  statements = joined(std::move(statements), late);
}

// A sum over a batch and a sequence was parted in two statements, for the sake of its threads.
void rejoin_column_sums(Program& program, ir::Statements& statements) {
  for (size_t i = 0; i < statements.size(); ++i) {
    ir::Statement& statement = statements[i];
    if (statement.kind != ir::Statement::Kind::Define || statement.loops.size() != 1) continue;
    Bounds bounds = bounds_in(program, statement);
    statement.value = ir::rewrite(statement.value, [&](const Expr& expr) {
      if (expr->op != Op::Sum || !is_read(expr->term())) return expr;
      const Expr& read = expr->term();
      // The statements before it are the inner sums of this one.
      for (size_t inner = i; inner-- > 0;) {
        const ir::Statement& source = statements[inner];
        if (source.target < std::ssize(program.source().tensors)) break;
        if (source.target == read->id && source.kind == ir::Statement::Kind::Define && source.value->op == Op::Sum &&
            std::ranges::count(statements, read->id, &ir::Statement::target) == 1 &&
            std::ranges::none_of(std::span(statements).subspan(inner, i - inner), [&](const ir::Statement& other) {
              return program.owners_read(source).contains(program.owner(other.target));
            })) {
          return ir::with_operands(expr, {expr->extent(), written_out(program, source, read, bounds)});
        }
      }
      return expr;
    });
  }
  drop_unread_values(program, statements);
}

bool overwrites_any(const Program& program, const Nest& writer, const std::vector<Expr>& accesses) {
  return std::ranges::any_of(accesses, [&](const Expr& access) { return writes(program, writer, access->id); });
}

// The term of a column's sum, in the indices of the nest over rows and of its `phase`. Null unless that nest reads the
// same matrix, and holds whatever else of its results the term needs.
Expr term_within(Program& program, const Nest& rows, const Phase& phase, const ir::Loop& column, Expr sum) {
  Nest terms{{}, {{.spread = {column}}}};
  for (; sum->op == Op::Sum; sum = Expr(sum->term())) terms.rows.push_back({sum->id, sum->extent()});
  if (terms.rows.empty() || sum->type != ElementType::F32 || has_reduction(sum)) return nullptr;
  terms.phases[0].carried = sum;
  merge_loops(program, terms);
  if (terms.rows.size() != 1 || !same_value(terms.rows[0].extent, rows.rows[0].extent)) return nullptr;

  const Expr row = ir::index(rows.rows[0].index);
  const Expr own = ir::index(phase.spread[0].index);
  const std::vector<Expr> read_by_rows = accesses_of(program, rows);
  bool is_available = true;
  bool saves_a_pass = false;
  const Expr term = ir::substitute(terms.phases[0].carried, {{terms.rows[0].index, row}, {column.index, own}});
  const Expr result = ir::rewrite(term, [&](const Expr& expr) {
    if (!is_read(expr)) return expr;
    const auto is_same_matrix = [&](const Expr& read) {
      return read->id == expr->id && ir::uses_index(read->operands[0], row->id) &&
             !ir::uses_index(read->operands.back(), row->id);
    };
    saves_a_pass =
        saves_a_pass || (same_values(expr->operands, {row, own}) && std::ranges::any_of(read_by_rows, is_same_matrix));
    if (!writes(program, rows, expr->id)) return expr;
    for (const Phase& source : rows.phases) {
      for (const Store& store : source.stores) {
        if (store.tensor == expr->id && same_values(store.indices, expr->operands) && !is_column_sum(store))
          return ir::cast(program.tensor(expr->id).type, store.value);
      }
    }
    is_available = false;
    return expr;
  });
  return is_available && saves_a_pass ? result : nullptr;
}

// Moves the sums of `columns` into `rows`. What is left of `columns` finishes them.
bool move_sums(Program& program, Nest& rows, Nest& columns, bool may_store_early) {
  const ir::Loop& column = columns.rows[0];
  Nest grown = rows;
  const auto phase = std::ranges::find_if(grown.phases, [&](const Phase& one) {
    return one.spread.size() == 1 && same_value(one.spread[0].extent, column.extent);
  });
  // One launch adds up all of a nest's sums, so they are equally many.
  if (phase == grown.phases.end() || has_column_sums(grown) != std::ranges::any_of(phase->stores, is_column_sum))
    return false;
  const Expr at = ir::index(column.index);
  Phase rest;
  bool fits = true;
  const auto add_sum = [&](int tensor, const Expr& sum) {
    const Expr term = term_within(program, rows, *phase, column, sum);
    fits = fits && term && node_count(term) <= kMaxFusedNodes;
    phase->stores.push_back(
        {.tensor = tensor, .indices = indices_of(phase->spread), .value = term, .mode = Store::Mode::AtomicAdd});
    return program.read(tensor, {at});
  };
  for (Store store : columns.phases[0].stores) {
    if (may_store_early && store.value->op == Op::Sum && same_values(store.indices, {at})) {
      add_sum(store.tensor, store.value);
      continue;
    }
    store.value = replace_outermost(store.value, [&](const Expr& expr) {
      return ir::is_reduction(expr->op) ? add_sum(program.add_temporary("summed", expr->type, {column.extent}), expr)
                                        : nullptr;
    });
    rest.stores.push_back(store);
  }
  const int64_t sums = std::ranges::count_if(phase->stores, is_column_sum);
  if (!fits || sums * Bounds(program).most(column.extent) > kMostColumnSums) return false;
  rows = grown;
  columns.phases = {rest};
  return true;
}

// One loop of rows, and reductions that neither tensor cores nor a sort would take.
Nest* as_plain_reduction(const Program& program, Step& step) {
  Nest* nest = std::get_if<Nest>(&step);
  if (!nest || nest->rows.size() != 1 || !rankings_of(*nest).empty()) return nullptr;
  const std::vector<Expr> reductions = row_reductions(program, *nest);
  const auto is_shared = [&](const Expr& access) { return program.is_shared(access->id); };
  const bool is_plain = !reductions.empty() && !is_product(program, reductions[0], nest->rows) &&
                        std::ranges::none_of(accesses_of(program, *nest), is_shared) &&
                        !overwrites_any(program, *nest, nodes_of(*nest, is_read));
  return is_plain ? nest : nullptr;
}

bool joins_earlier_step(Program& program, std::span<Step> earlier, Nest& columns) {
  Bounds bounds(program);
  if (columns.phases.size() != 1 || !columns.phases[0].spread.empty() ||
      bounds.most(columns.rows[0].extent) < kFewestSummedColumns) {
    return false;
  }
  bool may_store_early = true;
  earlier = earlier.last(std::min(earlier.size(), kMaxFusedStatements));
  for (size_t i = earlier.size(); i-- > 0;) {
    const Nest passed = as_nest(earlier[i]);
    may_store_early = may_store_early && !overwrites_any(program, columns, accesses_of(program, passed));
    Nest* rows = as_plain_reduction(program, earlier[i]);
    if (rows && bounds.most(rows->rows[0].extent) >= kFewestSummedRows &&
        move_sums(program, *rows, columns, may_store_early)) {
      return true;
    }
    if (overwrites_any(program, passed, nodes_of(columns, is_read))) return false;
  }
  return false;
}

}  // namespace

bool may_have_column_sums(const ir::Operator& op) {
  const auto reduces = [](const ir::Statement& statement) { return has_reduction(statement.value); };
  return std::ranges::count_if(op.statements, reduces) > 1 && std::ranges::any_of(op.statements, sums_columns);
}

std::vector<Step> group_with_column_sums(Program& program, ir::Statements statements) {
  rejoin_column_sums(program, statements);
  postpone_column_sums(program, statements);
  std::vector<Step> steps;
  bool has_moved = false;
  for (Step& step : group_into_steps(program, statements, {})) {
    Nest* columns = as_plain_reduction(program, step);
    const bool moves = columns && joins_earlier_step(program, steps, *columns);
    has_moved = has_moved || moves;
    if (!moves || !columns->phases[0].stores.empty()) steps.push_back(std::move(step));
  }
  return has_moved ? steps : std::vector<Step>();
}

bool has_column_sums(const Nest& nest) {
  return std::ranges::any_of(nest.phases,
                             [](const Phase& phase) { return std::ranges::any_of(phase.stores, is_column_sum); });
}

}  // namespace tilewright::planning
