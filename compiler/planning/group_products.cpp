#include "compiler/planning/group_products.h"

#include <algorithm>

#include "compiler/ir/lines.h"
#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/sorted_rows.h"
#include "compiler/planning/wanted_sums.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;
using Loops = std::vector<ir::Loop>;

Loops without(Loops loops, const Loops& others) {
  std::erase_if(loops, [&](const ir::Loop& loop) { return is_loop_of(others, loop.index); });
  return loops;
}

// The loops that a read runs over, where it takes each element of its tensor once.
std::optional<Loops> loops_along(const Program& program, const Expr& read, const Loops& loops, size_t first_axis = 0) {
  Loops along;
  for (size_t axis = first_axis; axis < read->operands.size(); ++axis) {
    const auto loop =
        std::ranges::find_if(loops, [&](const ir::Loop& own) { return is_index(read->operands[axis], own.index); });
    if (loop == loops.end() || is_loop_of(along, loop->index) ||
        !same_value(loop->extent, program.tensor(read->id).shape[axis])) {
      return std::nullopt;
    }
    along.push_back(*loop);
  }
  return along;
}

// Each product is computed over sorted rows, and read at the items' places. What follows from it element by element
// goes there too, so that it can share the product's launch and feed the next product without being moved.
class Grouper {
 public:
  explicit Grouper(Program& program) : program_(program), rows_(program), bounds_(program) {}

  std::vector<Step> steps(ir::Statements statements, const Totals& totals) {
    const std::vector<std::map<int, Masks>> wanted = wanted_sums(program_, statements, totals);
    for (size_t i = 0; i < statements.size();) {
      ir::Statements run;
      for (size_t next = i; next < statements.size() && statements[next].target == statements[i].target; ++next) {
        if (next > i && statements[next].kind != ir::Statement::Kind::Accumulate) break;
        run.push_back(reading_sorted_rows(statements[next]));
      }
      unsorted_.erase(program_.owner(run[0].target));
      wanted_ = wanted[i];
      const size_t taken = add_scattered_products(rows_, run);
      if (taken == 0) totals.contains(run[0].target) ? rows_.append(statements[i]) : add(run[0]);
      i += std::max<size_t>(taken, 1);
    }
    return rows_.steps(totals);
  }

 private:
  ir::Statement reading_sorted_rows(ir::Statement statement) const {
    Bounds bounds = bounds_in(program_, statement);
    const bool sees_own_writes = statement.kind != ir::Statement::Kind::Define;
    statement.value = ir::rewrite(statement.value, [&](const Expr& expr) {
      if (!is_read(expr) || !unsorted_.contains(expr->id)) return expr;
      if (sees_own_writes && expr->id == program_.owner(statement.target)) return expr;
      return written_out(program_, unsorted_.at(expr->id), expr, bounds);
    });
    return statement;
  }

  void add(ir::Statement statement) {
    const bool is_definition = statement.kind == ir::Statement::Kind::Define;
    if (!is_definition && program_.owners_read(statement).contains(program_.owner(statement.target)))
      return rows_.append(statement);
    bounds_ = bounds_in(program_, statement);
    visited_.clear();
    statement.value = visit(statement.value, statement.loops);
    const ElementType type = program_.tensor(statement.target).type;
    if (!is_definition || is_packed(type) || program_.owner(statement.target) != statement.target)
      return rows_.append(statement);
    if (!unsorts(statement.value, statement.loops)) statement.value = moved(statement.value, statement.loops, type);
    const bool only_unsorts = unsorts(statement.value, statement.loops);
    rows_.append(statement, only_unsorts);
    if (only_unsorts) unsorted_[statement.target] = statement;
  }

  Expr visit(const Expr& root, const Loops& loops) {
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      const bool narrows = expr->op == Op::Cast && is_half(expr->cast_type);
      if (!narrows && !ir::is_reduction(expr->op)) return nullptr;
      if (const auto known = visited_.find(expr); known != visited_.end()) return known->second;
      const Loops used = loops_used(expr, loops);
      const bool can_store = used.size() < plan::kMaxRank && std::ranges::all_of(extents_of(used), ir::is_size_expr);
      if (Expr ragged = can_store ? sum_over_group(rows_, expr, used) : nullptr) return visited_[expr] = ragged;
      std::vector<Expr> operands = expr->operands;
      Expr& inner = operands[narrows ? 0 : 1];
      inner = visit(inner, narrows ? loops : joined(loops, {{expr->id, expr->extent()}}));
      const Expr own = ir::with_operands(expr, operands);
      return visited_[expr] = !can_store ? own : narrows ? moved(own, used, expr->cast_type) : routed(own, used);
    });
  }

  // The items, where `read` takes sorted rows at their places.
  std::optional<Loops> items_of(const Expr& read, const Loops& loops) const {
    if (!is_read(read) || read->operands.empty() || !rows_.sort_placing(read->operands[0])) return std::nullopt;
    return loops_along(program_, read->operands[0], loops);
  }

  bool unsorts(const Expr& value, const Loops& loops) const {
    const auto items = items_of(value, loops);
    const auto others = items ? loops_along(program_, value, without(loops, *items), 1) : std::nullopt;
    return others && items->size() + others->size() == loops.size();
  }

  Expr at_places(const Sort& sort, const Loops& items, const Expr& read) const {
    return ir::substitute(read, {{sort.row.index, program_.read(sort.routing.places, indices_of(items))}});
  }

  Expr moved(const Expr& value, const Loops& loops, ElementType type) {
    if (has_reduction(value)) return value;
    for (const Expr& read : outermost(value, is_read)) {
      if (!unsorts(read, loops)) continue;
      const Sort& sort = *rows_.sort_placing(read->operands[0]);
      const Loops items = *items_of(read, loops);
      const Loops others = *loops_along(program_, read, loops, 1);
      return at_places(sort, items,
                       rows_.stored("sorted", sort.sorted(value, items), joined({sort.row}, others), type));
    }
    return value;
  }

  Expr routed(const Expr& sum, const Loops& loops) {
    if (sum->op != Op::Sum || match_contraction(program_, sum, loops)) return sum;
    std::vector<Expr> reads;
    ir::for_each_node(sum->term(), [&](const Expr& expr) {
      if (is_read(expr) && ir::uses_index(expr, sum->id)) reads.push_back(expr);
    });
    for (const Expr& read : reads) {
      for (size_t axis = 0; axis < read->operands.size(); ++axis) {
        const Expr& position = read->operands[axis];
        for (const Expr& key : joined(outermost(position, is_read), {position})) {
          if (!has_read(key) || ir::uses_index(key, sum->id)) continue;
          const Expr groups = groups_chosen(key, position, program_.tensor(read->id).shape[axis], bounds_);
          if (Expr result = groups ? routed_by(key, groups, read, sum, loops) : nullptr) return result;
        }
      }
    }
    return sum;
  }

  // The rows are all the loops that the `weights` depend on only through the key.
  Expr routed_by(const Expr& key, const Expr& groups, const Expr& weights, const Expr& sum, const Loops& loops) {
    const Expr hidden = ir::index(program_.add_loop(groups).index);
    const auto with_hidden_key = [&](const Expr& root) {
      return Sort{{.groups = groups}}.with_group(program_, root, key, hidden, bounds_);
    };
    const Loops others = loops_used(with_hidden_key(weights), loops);
    const Loops items = without(loops, others);
    const auto product = match_contraction(program_, with_hidden_key(sum), joined(items, others));
    if (!product || !loops_used(key, others).empty() || !is_loop_of(items, product->axes[0].index) ||
        !loops_used(product->operands[1], items).empty() || !ir::uses_index(product->operands[1], hidden->id)) {
      return nullptr;
    }
    Masks masks = wanted_[sum->id];
    std::erase_if(masks, [&](const Expr& mask) {
      return std::ranges::any_of(mask->free_indices, [&](int index) { return !is_loop_of(items, index); });
    });
    const Sort* sort = rows_.sort_by(items, key, groups, masks, false);
    if (!sort) return nullptr;

    Expr rows = sort->sorted(ir::substitute(product->operands[0], {{hidden->id, key}}), items);
    const ElementType type = is_integer(product->type) ? *byte_type_of(program_, product->operands[0]) : product->type;
    // An operand of 8-bit floats holds its scales too.
    if (!is_narrow_float(type) && rows_.reads_stored(rows) &&
        !(is_read(rows) && program_.tensor(rows->id).type == type))
      rows =
          rows_.stored("operand", rows, joined(joined({sort->row}, loops_used(rows, others)), {product->depth}), type);
    const Expr chosen = ir::substitute(product->operands[1], {{hidden->id, program_.read(sort->marker, {})}});
    const Expr total =
        ir::reduce(Op::Sum, sum->id, sum->extent(), ir::cast(sum->type, rows) * ir::cast(sum->type, chosen));
    const Expr sorted = rows_.stored("sorted", ir::on_line(total, ir::line_of(sum)), joined({sort->row}, others),
                                     is_float(sum->type) ? sum->type : ElementType::I32);
    return at_places(*sort, items, sorted) * ir::substitute(product->factor, {{hidden->id, key}});
  }

  Program& program_;
  SortedRows rows_;
  std::map<int, ir::Statement> unsorted_;  // By tensor, its definition, where that only reads sorted rows.
  Bounds bounds_;                          // Of the statement in hand,
  std::map<int, Masks> wanted_;            // where its sums matter,
  ir::ExprMap<Expr> visited_;              // and what its parts have become.
};

}  // namespace

bool may_have_groups(const ir::Operator& op) {
  bool has_choice = false;
  bool multiplies = false;
  for (const ir::Statement& statement : op.statements) {
    has_choice = has_choice || ir::any_node(joined(statement.indices, extents_of(statement.loops)), is_read);
    multiplies = multiplies || statement.kind == ir::Statement::Kind::Accumulate;
    for_each_node(statement, [&](const Expr& expr) {
      const bool chooses = is_read(expr) || (expr->op == Op::Equal && !is_float(expr->operands[0]->type));
      has_choice = has_choice || (chooses && ir::any_node(expr->operands, is_read)) ||
                   (expr->op == Op::Sum && has_read(expr->extent()));
      multiplies = multiplies || expr->op == Op::Sum;
    });
  }
  return has_choice && multiplies;
}

std::vector<Step> group_products(Program& program, const ir::Statements& statements, const Totals& totals) {
  return Grouper(program).steps(statements, totals);
}

}  // namespace tilewright::planning
