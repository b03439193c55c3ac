#include "compiler/planning/normalize.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/clipped_windows.h"
#include "compiler/planning/finished_statistics.h"
#include "compiler/planning/flatten_rows.h"
#include "compiler/planning/fp8_products.h"
#include "compiler/planning/gather_formulas.h"
#include "compiler/planning/group_products.h"
#include "compiler/planning/inline_crops.h"
#include "compiler/planning/merge_axes.h"
#include "compiler/planning/narrow_lets.h"
#include "compiler/planning/narrow_positions.h"
#include "compiler/planning/rankings.h"
#include "compiler/planning/reduced_residues.h"
#include "compiler/planning/regroup_sums.h"
#include "compiler/planning/shared_sums.h"
#include "compiler/planning/short_reductions.h"
#include "compiler/planning/solve_guards.h"

namespace tilewright::planning {
namespace {

// A gradient sums over a batch of one, and a value with a reduction would be stored instead of inlined.
ir::Expr without_lone_sum(const ir::Expr& expr) {
  if (expr->op != ir::Op::Sum || !is_number(expr->extent(), 1) || expr->term()->type != expr->type) return expr;
  return ir::substitute(expr->term(), {{expr->id, ir::integer(0)}});
}

}  // namespace

ir::Statements normalize(Program& program, Totals* totals, bool for_groups) {
  ir::Statements statements = program.source().statements;
  for (ir::Statement& statement : statements) {
    transform(statement,
              [&](const ir::Expr& root) { return program.with_fixed_sizes(ir::rewrite(root, without_lone_sum)); });
  }
  widen_packed_targets(program, statements);
  narrow_fp8_lets(program, statements);
  simplify_loops(program, statements);
  gather_scatters(program, statements);
  unroll_short_reductions(program, statements);
  if (!totals && !for_groups) narrow_lets(program, statements);
  inline_definitions(program, statements);
  if (gather_formulas(program, statements)) inline_definitions(program, statements);
  if (!totals && !for_groups) inline_crops(program, statements);
  if (totals || for_groups) gather_ragged_loops(program, statements);
  if (for_groups) pick_selected(program, statements);
  for (ir::Statement& statement : statements) {
    if (statement.kind == ir::Statement::Kind::Define)
      statement.value = bounds_in(program, statement).simplify(statement.value);
  }
  regroup_sums(program, statements);
  if (!totals) unclip_windows(program, statements);
  solve_guards(program, statements, totals != nullptr);
  if (!totals && !for_groups) reduce_residues_in_place(program, statements);
  expose_rankings(program, statements);
  scan_running_sums(program, statements);
  if (!totals) {
    join_blocked_sums(program, statements);
    merge_nested_reductions(program, statements);
    share_sums(program, statements);
    if (sum_short_runs_last(program, statements)) share_sums(program, statements);
    flatten_row_reductions(program, statements);
  }
  hoist_reductions(program, statements);
  inline_definitions(program, statements);
  if (!totals && !for_groups) {
    narrow_positions(program, statements);
    finish_statistics(program, statements);
  }
  if (totals) *totals = (for_groups ? expose_totals_beside_groups : expose_totals)(program, statements);
  cut_long_definitions(program, statements);
  buffer_in_place_definitions(program, statements);
  return statements;
}

}  // namespace tilewright::planning
