#include "compiler/planning/fold_pieces.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/quotients.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

constexpr int kMostPieces = 4;
constexpr size_t kMostFoldedStores = 8;
// With fewer operations, memory sets the pace anyway.
constexpr double kLeastFoldedOperations = 32;
// Of the operations for each element, the most that may remain.
constexpr double kMostRemainingShare = 0.7;
constexpr int64_t kPieceMultiple = 8;  // Along the last row, for whole vectors.

double operations_of(const Nest& nest) {
  constexpr double kFunctionOperations = 8;
  const auto takes_work = [](const Expr& expr) {
    return is_read(expr) || (is_float(expr->type) && !expr->operands.empty());
  };
  double operations = 0;
  for (const Expr& expr : nodes_of(nest, takes_work))
    operations += expr->op >= ir::Op::Exp && expr->op <= ir::Op::Expm1 ? kFunctionOperations : 1;
  return operations;
}

bool chooses_by(const Nest& nest, const ir::Loop& row) {
  return ir::any_node(expressions_of(nest), [&](const Expr& expr) {
    return expr->op == ir::Op::Where && ir::uses_index(expr->operands[0], row.index) && !has_read(expr->operands[0]);
  });
}

// `shorter` takes the row's place.
Nest folded_into(const Program& program, const Nest& nest, size_t row, const ir::Loop& shorter, int pieces,
                 bool are_residues) {
  Nest result{nest.rows, {{}}};
  result.rows[row] = shorter;
  Bounds bounds(program);
  bounds.bind(result.rows);
  for (int piece = 0; piece < pieces; ++piece) {
    const Expr own = ir::index(shorter.index);
    const Expr position = are_residues ? own * pieces + piece : own + shorter.extent * piece;
    Phase phase = nest.phases[0];
    transform(phase, [&](const Expr& root) {
      return with_plain_indices(ir::substitute(root, {{nest.rows[row].index, position}}), bounds);
    });
    result.phases[0].stores = joined(result.phases[0].stores, phase.stores);
  }
  return result;
}

Nest with_row_folded(Program& program, const Nest& nest, size_t row) {
  const int64_t length = constant_of(nest.rows[row].extent).value_or(0);
  const bool is_last = row + 1 == nest.rows.size();
  Nest best = nest;
  double fewest = kMostRemainingShare * operations_of(nest);
  for (int pieces = 2; pieces <= kMostPieces && pieces * nest.phases[0].stores.size() <= kMostFoldedStores; ++pieces) {
    if (length == 0 || length % (pieces * (is_last ? kPieceMultiple : 1)) != 0) continue;
    const ir::Loop shorter = program.add_loop(ir::integer(length / pieces));
    for (const bool are_residues : {false, true}) {
      if (are_residues && is_last) continue;
      Nest candidate = folded_into(program, nest, row, shorter, pieces, are_residues);
      const double operations = operations_of(candidate) / pieces;
      if (operations > fewest) continue;
      // More pieces take more registers, so they must gain as much again.
      fewest = kMostRemainingShare * operations;
      best = std::move(candidate);
    }
  }
  return best;
}

}  // namespace

Nest with_pieces_folded(Program& program, Nest nest) {
  const auto hinders = [&](const Expr& expr) {
    return ir::is_reduction(expr->op) || (is_read(expr) && writes(program, nest, expr->id));
  };
  if (program.target.is_host() || nest.phases.size() != 1 || !nest.phases[0].spread.empty() ||
      ir::any_node(expressions_of(nest), hinders) || operations_of(nest) < kLeastFoldedOperations) {
    return nest;
  }
  for (size_t row = nest.rows.size(); row-- > 0;) {
    if (chooses_by(nest, nest.rows[row])) nest = with_row_folded(program, nest, row);
  }
  return nest;
}

}  // namespace tilewright::planning
