#include <algorithm>
#include <map>

#include "compiler/model/excerpt.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

// Up to here, a launch costs more than idle threads do.
constexpr double kMaxPaddedElements = 1 << 18;

std::vector<ir::Loop> without_units(std::vector<ir::Loop> loops) {
  std::erase_if(loops, [](const ir::Loop& loop) { return is_unit(loop.extent); });
  return loops;
}

// Moves every statement onto `rows`. False unless they all have that shape, and read each other element by element.
bool move_onto(ir::Operator& op, const std::vector<ir::Loop>& rows) {
  const std::vector<ir::Loop> wanted = without_units(rows);
  std::map<int, std::vector<Expr>> elements;  // Where each target so far has the element of these rows.
  bool fits = true;
  for (ir::Statement& statement : op.statements) {
    const std::vector<ir::Loop> own = without_units(statement.loops);
    if (statement.kind != ir::Statement::Kind::Define || elements.contains(statement.target) ||
        op.tensors[statement.target].role == ir::Role::InOut ||
        !planning::same_values(extents_of(own), extents_of(wanted))) {
      return false;
    }
    std::map<int, Expr> renamed;
    for (const ir::Loop& loop : statement.loops) renamed[loop.index] = ir::integer(0);
    for (size_t i = 0; i < own.size(); ++i) renamed[own[i].index] = ir::index(wanted[i].index);
    statement.value = ir::rewrite(ir::substitute(statement.value, renamed), [&](const Expr& expr) {
      if (expr->op != Op::Read || !elements.contains(expr->id)) return planning::folded(expr);
      fits = fits && planning::same_values(expr->operands, elements[expr->id]);
      return ir::with_operands(expr, indices_of(rows));
    });
    std::vector<Expr>& element = elements[statement.target];
    for (const ir::Loop& loop : statement.loops) element.push_back(renamed[loop.index]);
    statement.loops = rows;
    statement.indices = indices_of(rows);
    op.tensors[statement.target].shape = extents_of(rows);
  }
  return fits;
}

// The read that the first statement's product has for its rows: the one that lacks the last loop.
Expr row_operand(const ir::Operator& op, const Product& product) {
  const std::vector<ir::Loop> loops = without_units(op.statements[0].loops);
  for (const Expr& factor : product.factors) {
    if (factor->op == Op::Read && !loops.empty() && !uses_index(factor, loops.back().index)) return factor;
  }
  return nullptr;
}

// Gives `operand` an axis for each loop of one turn. The planner would otherwise take its product for a repeated one.
void spread_over_units(ir::Operator& op, int operand, bool is_reshapeable) {
  std::vector<Expr>& shape = op.tensors[operand].shape;
  std::vector<ir::Loop> units = op.statements[0].loops;
  std::erase_if(units, [](const ir::Loop& loop) { return !is_unit(loop.extent); });
  const auto missing = std::min(std::ssize(units) - std::ranges::count_if(shape, is_unit), plan::kMaxRank - std::ssize(shape));
  const size_t added = is_reshapeable && missing > 0 ? missing : 0;
  shape.insert(shape.begin(), added, ir::integer(1));
  for (ir::Statement& statement : op.statements) {
    statement.value = ir::rewrite(statement.value, [&](const Expr& expr) {
      if (!is_read_of(expr, operand)) return expr;
      std::vector<Expr> at = expr->operands;
      at.insert(at.begin(), added, ir::integer(0));
      auto unit = units.begin();
      for (size_t axis = 0; axis < at.size() && unit != units.end(); ++axis) {
        if (is_unit(shape[axis]) && planning::is_number(at[axis], 0)) at[axis] = ir::index(unit++->index);
      }
      return ir::with_operands(expr, at);
    });
  }
}

void align_product(const Draft& draft, Excerpt& excerpt, const Product& product) {
  ir::Operator op = excerpt.op;
  const auto is_reshapeable = [&](int id) {
    return draft.tensor(excerpt.tensors[id]).role == ir::Role::Let && !is_packed(op.tensors[id].type);
  };
  const Expr operand = row_operand(op, product);
  const auto fixed = std::ranges::find_if(op.statements, [&](const auto& one) { return !is_reshapeable(one.target); });
  std::vector<ir::Loop> rows = (fixed != op.statements.end() ? *fixed : op.statements[0]).loops;
  if (fixed == op.statements.end() && rows.size() == 1) rows.insert(rows.begin(), {0, ir::integer(1)});
  // Any index that the model lacks will do.
  for (int i = 0; i < std::ssize(rows); ++i) rows[i].index = draft.program.index_count() + i;
  const auto has_rows = [&](const ir::Statement& one) {
    return planning::same_values(extents_of(one.loops), extents_of(rows));
  };
  const auto can_move = [&](const ir::Statement& one) { return is_reshapeable(one.target) || has_rows(one); };
  const bool is_aligned = std::ranges::all_of(op.statements, has_rows) && product.sum->free_indices.size() == rows.size();
  if (!operand || is_aligned || !std::ranges::all_of(op.statements, can_move) || !move_onto(op, rows)) return;
  spread_over_units(op, operand->id, is_reshapeable(operand->id));
  excerpt.op = std::move(op);
}

// A small scatter, as into a cache with fewer heads than the queries have, takes the loops of the definition beside it.
// Its further turns write out of range, and the two can share a launch.
void align_scatter(const ir::Operator& op, const ir::Statement& definition, ir::Statement& scatter) {
  const std::vector<ir::Loop> own = without_units(scatter.loops);
  const std::vector<ir::Loop> wanted = without_units(definition.loops);
  if (scatter.kind != ir::Statement::Kind::Assign || reads_tensor(scatter, scatter.target) || own.size() != wanted.size())
    return;
  std::map<int, Expr> renamed;
  for (const ir::Loop& loop : scatter.loops) renamed[loop.index] = ir::integer(0);
  Expr is_own = ir::boolean(true);
  for (size_t i = 0; i < own.size(); ++i) {
    const Expr index = renamed[own[i].index] = ir::index(wanted[i].index);
    if (planning::same_value(own[i].extent, wanted[i].extent)) continue;
    const auto fewer = planning::constant_of(own[i].extent);
    const auto axis = std::ranges::find_if(scatter.indices, [&](const Expr& at) { return is_index(at, own[i].index); });
    if (!fewer || fewer > planning::constant_of(wanted[i].extent) || axis == scatter.indices.end() ||
        !ir::equal(op.tensors[scatter.target].shape[axis - scatter.indices.begin()], own[i].extent)) {
      return;
    }
    is_own = planning::both(is_own, planning::less(index, own[i].extent));
  }
  transform(scatter, [&](const Expr& root) { return ir::rewrite(ir::substitute(root, renamed), planning::folded); });
  scatter.loops = definition.loops;
  scatter.value = planning::choose(is_own, scatter.value, ir::number(0, scatter.value->type));
}

}  // namespace

void align_rows(const Draft& draft, Excerpt& excerpt) {
  ir::Statements& statements = excerpt.op.statements;
  if (const std::optional<Product> product = first_product(statements[0].value)) return align_product(draft, excerpt, *product);
  const auto is_stored = [&](const ir::Statement& statement) {
    return statement.kind == ir::Statement::Kind::Define && excerpt.op.tensors[statement.target].role != ir::Role::Let;
  };
  const auto host = std::ranges::find_if(statements, is_stored);
  if (host == statements.end() || draft.elements(excerpt.tensors[host->target]) > kMaxPaddedElements) return;
  for (ir::Statement& statement : statements) align_scatter(excerpt.op, *host, statement);
}

}  // namespace tilewright::model
