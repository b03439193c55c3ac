#include <algorithm>
#include <map>

#include "compiler/ir/signature.h"
#include "compiler/model/excerpt.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

// Up to here, at the smallest sizes, a launch costs more than idle threads do.
constexpr double kMaxPaddedElements = 1 << 18;

std::vector<ir::Loop> without_units(std::vector<ir::Loop> loops) {
  std::erase_if(loops, [](const ir::Loop& loop) { return is_unit(loop.extent); });
  return loops;
}

// The loops of one turn become 0, and the others `wanted`.
std::map<int, Expr> onto(const std::vector<ir::Loop>& loops, const std::vector<ir::Loop>& wanted) {
  std::map<int, Expr> renamed;
  auto next = wanted.begin();
  for (const ir::Loop& loop : loops)
    renamed[loop.index] = is_unit(loop.extent) ? ir::integer(0) : ir::index(next++->index);
  return renamed;
}

// Moves every statement onto `rows`. False unless they all have that shape, and read each other element by element.
bool move_onto(ir::Operator& op, const std::vector<ir::Loop>& rows) {
  const std::vector<ir::Loop> wanted = without_units(rows);
  std::map<int, std::vector<Expr>> elements;  // Where each target so far has the element of these rows.
  bool fits = true;
  for (ir::Statement& statement : op.statements) {
    const std::vector<ir::Loop> own = without_units(statement.loops);
    const bool is_store = is_placed_store(statement);
    const bool defines =
        statement.kind == ir::Statement::Kind::Define && op.tensors[statement.target].role != ir::Role::InOut;
    if ((!defines && !is_store) || elements.contains(statement.target) ||
        !planning::same_values(extents_of(own), extents_of(wanted))) {
      return false;
    }
    std::map<int, Expr> renamed = onto(statement.loops, wanted);
    transform(statement, [&](const Expr& root) {
      return ir::rewrite(ir::substitute(root, renamed), [&](const Expr& expr) {
        if (expr->op != Op::Read || !elements.contains(expr->id)) return planning::folded(expr);
        fits = fits && planning::same_values(expr->operands, elements[expr->id]);
        return ir::with_operands(expr, indices_of(rows));
      });
    });
    if (is_store) {
      statement.loops = rows;
      continue;
    }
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
  const auto missing =
      std::min(std::ssize(units) - std::ranges::count_if(shape, is_unit), plan::kMaxRank - std::ssize(shape));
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
  const auto is_movable = [&](const ir::Statement& one) { return is_reshapeable(one.target) || is_placed_store(one); };
  const auto fixed = std::ranges::find_if_not(op.statements, is_movable);
  std::vector<ir::Loop> rows = (fixed != op.statements.end() ? *fixed : op.statements[0]).loops;
  const bool is_vector = operand && loops_used(operand, rows).empty() && without_units(rows).size() == rows.size();
  if (fixed == op.statements.end() && (rows.size() == 1 || is_vector)) rows.insert(rows.begin(), {0, ir::integer(1)});
  // Any index that the model lacks will do.
  for (int i = 0; i < std::ssize(rows); ++i) rows[i].index = draft.program.index_count() + i;
  const auto has_rows = [&](const ir::Statement& one) {
    return planning::same_values(extents_of(one.loops), extents_of(rows));
  };
  const auto can_move = [&](const ir::Statement& one) { return is_movable(one) || has_rows(one); };
  const bool is_aligned =
      std::ranges::all_of(op.statements, has_rows) && product.sum->free_indices.size() == rows.size();
  if (!operand || is_aligned || !std::ranges::all_of(op.statements, can_move) || !move_onto(op, rows)) return;
  // Tensor cores take the last row that the operand has, and would read the weights again for each of the others.
  const bool ends_in_unit = without_units(rows).size() > 1 && is_unit(rows.end()[-2].extent);
  if (!ends_in_unit) spread_over_units(op, operand->id, is_reshapeable(operand->id));
  excerpt.op = std::move(op);
}

// Gives `statement` the extents of `wanted`, where it has the first few of those but for one that is shorter. Its
// further turns give 0, as a read beyond a let does, and write out of range. False if that cannot be.
bool lengthen(ir::Operator& op, ir::Statement& statement, const std::vector<ir::Loop>& wanted) {
  const std::vector<ir::Loop> own = without_units(statement.loops);
  if (own.size() > wanted.size()) return false;
  std::optional<size_t> shorter;
  for (size_t i = 0; i < own.size(); ++i) {
    if (planning::same_value(own[i].extent, wanted[i].extent)) continue;
    const auto fewer = planning::constant_of(own[i].extent);
    if (shorter || !fewer || fewer > planning::constant_of(wanted[i].extent)) return false;
    shorter = i;
  }
  if (!shorter) return true;
  const ir::Loop& loop = own[*shorter];
  std::vector<Expr>& shape = op.tensors[statement.target].shape;
  const size_t axis =
      std::ranges::find_if(statement.indices, [&](const Expr& at) { return is_index(at, loop.index); }) -
      statement.indices.begin();
  if (axis == shape.size() || !ir::equal(shape[axis], loop.extent)) return false;
  if (statement.kind == ir::Statement::Kind::Define) shape[axis] = wanted[*shorter].extent;
  std::ranges::find(statement.loops, loop.index, &ir::Loop::index)->extent = wanted[*shorter].extent;
  statement.value = ir::where(planning::less(ir::index(loop.index), loop.extent), statement.value,
                              ir::number(0, statement.value->type));
  return true;
}

// A scatter, as into a cache with fewer heads than the queries have, takes the loops of the definition beside it.
bool align_scatter(ir::Operator& op, ir::Statement& scatter, const std::vector<ir::Loop>& rows) {
  const std::vector<ir::Loop> wanted = without_units(rows);
  const auto is_plain = [](const ir::Loop& loop) { return ir::is_size_expr(loop.extent); };
  // Each turn of such a scatter looks for a later one with its key, and shares no launch with a definition.
  const auto is_key = [](const Expr& expr) { return expr->op == Op::Read && !expr->free_indices.empty(); };
  if (scatter.kind != ir::Statement::Kind::Assign || ir::any_node(scatter.indices, is_key) ||
      reads_tensor(scatter, scatter.target) || !std::ranges::all_of(scatter.loops, is_plain) ||
      without_units(scatter.loops).size() != wanted.size() || rows.empty() || !lengthen(op, scatter, wanted)) {
    return false;
  }
  const std::map<int, Expr> renamed = onto(scatter.loops, wanted);
  transform(scatter, [&](const Expr& root) { return ir::rewrite(ir::substitute(root, renamed), planning::folded); });
  scatter.loops = rows;
  return true;
}

}  // namespace

void align_rows(const Draft& draft, Excerpt& excerpt) {
  ir::Operator& op = excerpt.op;
  if (const std::optional<Product> product = first_product(op.statements[0].value))
    return align_product(draft, excerpt, *product);
  const auto is_let = [&](const ir::Statement& statement) {
    return op.tensors[statement.target].role == ir::Role::Let;
  };
  const auto host = std::ranges::find_if(op.statements, [&](const ir::Statement& statement) {
    return statement.kind == ir::Statement::Kind::Define && !is_let(statement);
  });
  if (host == op.statements.end() ||
      draft.elements_at(excerpt.tensors[host->target], draft.smallest) > kMaxPaddedElements)
    return;
  // What only the aligned scatters read follows them.
  std::set<int> read_by_others;
  for (auto statement = op.statements.rbegin(); statement != op.statements.rend(); ++statement) {
    const bool follows = is_let(*statement) && !read_by_others.contains(statement->target);
    const bool is_aligned =
        follows ? lengthen(op, *statement, without_units(host->loops)) : align_scatter(op, *statement, host->loops);
    for_each_node(*statement, [&](const Expr& expr) {
      if (expr->op == Op::Read && !is_aligned) read_by_others.insert(expr->id);
    });
  }
}

}  // namespace tilewright::model
