#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/scores.h"
#include "compiler/planning/sweep.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Floats count exactly up to here.
constexpr int64_t kMostCounted = 1 << 24;

// A reduction that reads a let at `position`, which is its own index plus an offset, on an axis of this `length`.
struct Window {
  Expr reduction;
  Expr position;
  Expr length;

  Expr index() const { return ir::index(reduction->id); }
  Expr offset() const { return ir::rewrite(ir::substitute(position, {{reduction->id, ir::integer(0)}}), folded); }
};

// The terms within the let, along the let's own axis.
Expr inside_of(const Window& window, const ir::Loop& key) {
  const Expr at = ir::index(key.index);
  const Expr moved = ir::replace_outermost(window.reduction->term(), [&](const Expr& expr) -> Expr {
    if (expr->type == ElementType::I64 && same_value(expr, window.position)) return at;
    return is_index(expr, window.reduction->id) ? at - window.offset() : nullptr;
  });
  const Expr has_begun = is_number(window.offset(), 0) ? ir::boolean(true) : less(window.offset() - 1, at);
  return ir::reduce(window.reduction->op, key.index, least(window.offset() + window.reduction->extent(), window.length),
                    choose(has_begun, moved, neutral_term(window.reduction->op)));
}

// The `count` terms from `first` on, for all of which the let gives 0 because `inside` fails. Null if they add nothing.
Expr outside_of(const Program& program, const Window& window, const Expr& inside, const Expr& first,
                const Expr& count) {
  const Op op = window.reduction->op;
  const Expr emptied = ir::rewrite(window.reduction->term(), [&](const Expr& expr) {
    const bool is_outside =
        expr->op == Op::Read && contains(masks_of(in_range(expr->operands, program.tensor(expr->id).shape)), inside);
    return is_outside ? ir::number(0, expr->type) : expr;
  });
  const Expr term = assuming({negated(inside)}, emptied);
  if (op == Op::Sum && std::ranges::any_of(factors_of(term), [](const Expr& e) { return is_number(e, 0); }))
    return nullptr;
  if (ir::uses_index(term, window.reduction->id)) {
    return ir::reduce(op, window.reduction->id, count,
                      ir::substitute(term, {{window.reduction->id, window.index() + first}}));
  }
  return choose(less(ir::integer(0), count), op == Op::Sum ? term * ir::cast(term->type, count) : term,
                neutral_term(op));
}

class Exposer {
 public:
  Exposer(Program& program, const ir::Statements& statements) : program_(program) {
    for (size_t i = 0; i < statements.size(); ++i) {
      last_writes_[program.owner(statements[i].target)] = i;
      ++writes_[program.owner(statements[i].target)];
    }
  }

  void add(ir::Statement statement, size_t position) {
    for (const auto& [wide, narrow] : narrowed_)
      transform(statement, [&](const Expr& root) { return program_.redirect(root, wide, narrow); });
    const auto is_settled = [&](int tensor) { return !writes_.contains(tensor) || last_writes_[tensor] < position; };
    if (statement.kind == ir::Statement::Kind::Define && writes_[statement.target] == 1 &&
        program_.tensor(statement.target).role == ir::Role::Let &&
        std::ranges::all_of(program_.owners_read(statement), is_settled)) {
      narrow(statement);
      lets_[statement.target] = statement;
    }
    if (statement.kind == ir::Statement::Kind::Define || !ir::reads_tensor(statement.value, statement.target))
      statement.value = with_totals(statement.value, statement.loops);
    out_.push_back(statement);
  }

  Totals finish(ir::Statements& statements) {
    for (ir::Statement& statement : std::exchange(out_, {})) {
      if (!totals_.contains(statement.target)) statement.value = with_picks(statement.value, statement.loops);
      out_.push_back(statement);
    }
    statements = std::move(out_);
    drop_unread_values(program_, statements);
    std::erase_if(totals_, [&](const auto& total) {
      return std::ranges::find(statements, total.first, &ir::Statement::target) == statements.end();
    });
    return totals_;
  }

 private:
  static bool can_store(const std::vector<ir::Loop>& loops) {
    return loops.size() <= plan::kMaxRank && std::ranges::all_of(extents_of(loops), ir::is_size_expr);
  }

  // A let that is rounded to 16 bits is stored in them, and can then be an operand.
  void narrow(ir::Statement& let) {
    const ir::Tensor tensor = program_.tensor(let.target);
    const auto type = half_type_of(program_, let.value);
    if (!type || tensor.type != ElementType::F32) return;
    let.target = narrowed_[let.target] = program_.add_temporary(tensor.name, *type, tensor.shape);
  }

  // Defines a new let, and gives the read of it.
  Expr stored(const std::string& name, const Expr& value, const std::vector<ir::Loop>& over) {
    const std::vector<ir::Loop> loops = program_.loops_over(extents_of(over));
    std::map<int, Expr> renamed;
    for (size_t i = 0; i < over.size(); ++i) renamed[over[i].index] = ir::index(loops[i].index);
    const int tensor = program_.add_temporary(name, value->type, extents_of(over));
    out_.push_back(program_.define(tensor, loops, ir::substitute(value, renamed)));
    return program_.read(tensor, indices_of(over));
  }

  Expr with_totals(const Expr& root, const std::vector<ir::Loop>& loops) {
    return ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      const std::vector<ir::Loop> used = loops_used(expr, loops);
      if (Expr total = can_store(used) ? as_total(expr, used) : nullptr) return total;
      const Expr term = with_totals(expr->term(), joined(loops, {{expr->id, expr->extent()}}));
      return ir::with_operands(expr, {expr->extent(), term});
    });
  }

  Expr as_total(const Expr& reduction, const std::vector<ir::Loop>& loops) {
    Bounds bounds(program_);
    bounds.bind(joined(loops, {{reduction->id, reduction->extent()}}));
    const Expr& term = reduction->term();
    if (reduction->op == Op::Sum && term->type == ElementType::I64 && term->op == Op::Cast &&
        term->operands[0]->type == ElementType::Bool && bounds.most(reduction->extent()) <= kMostCounted) {
      const Expr one_or_zero = ir::cast(ElementType::F32, term->operands[0]);
      const Expr count = as_total(ir::reduce(Op::Sum, reduction->id, reduction->extent(), one_or_zero), loops);
      return count ? ir::cast(ElementType::I64, count) : nullptr;
    }
    const auto matched = match_total(program_, lets_, reduction, loops);
    if (!matched) return nullptr;
    const std::optional<Window> window = window_of(reduction, matched->lets, bounds);
    const auto within =
        window ? match_total(program_, lets_, inside_of(*window, program_.add_loop(nullptr)), loops) : std::nullopt;
    if (!within) return stored(*matched);

    Expr total = stored(*within);
    const Expr& extent = reduction->extent();
    const Expr beyond = greatest(window->length - window->offset(), ir::integer(0));
    const Op op = reduction->op == Op::Sum ? Op::Add : reduction->op == Op::MaxOver ? Op::Max : Op::Min;
    const auto add_outside = [&](const Expr& inside, const Expr& first, const Expr& count) {
      if (is_number(bounds.simplify(inside), 1)) return;
      if (const Expr rest = outside_of(program_, *window, inside, first, count)) total = ir::binary(op, total, rest);
    };
    add_outside(less(ir::integer(-1), window->position), ir::integer(0),
                least(ir::integer(0) - window->offset(), extent));
    add_outside(less(window->position, window->length), beyond, extent - beyond);
    return total;
  }

  // Where a bound or an offset may take the reduction outside a let of scores. Such terms are no scores, but they
  // count.
  std::optional<Window> window_of(const Expr& reduction, const std::set<int>& lets, Bounds& bounds) const {
    if (reduction->op == Op::Product || ir::is_arg_reduction(reduction->op)) return std::nullopt;
    const auto is_scores = [&](const Expr& expr) { return expr->op == Op::Read && lets.contains(expr->id); };
    for (const Expr& read : ir::outermost(reduction->term(), is_scores)) {
      for (size_t axis = 0; axis < read->operands.size(); ++axis) {
        const Window window{reduction, read->operands[axis], program_.tensor(read->id).shape[axis]};
        const bool is_inside = is_number(bounds.simplify(in_range({window.position}, {window.length})), 1);
        if (slope(window.position, reduction->id) == 1 && (!is_inside || !window.offset()->free_indices.empty()))
          return window;
      }
    }
    return std::nullopt;
  }

  Expr stored(const MatchedTotal& total) {
    const Expr read = stored("total", total.reduction, total.loops);
    const auto column = std::ranges::find(total.loops, total.column, &ir::Loop::index);
    totals_[read->id] = total.column < 0 ? -1 : out_.back().loops[column - total.loops.begin()].index;
    swept_.insert(total.lets.begin(), total.lets.end());
    return ir::substitute(read, total.origins);
  }

  // A reader that picks a few scores, as a loss picks its targets', computes them again.
  Expr with_picks(const Expr& root, const std::vector<ir::Loop>& loops) {
    return ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (ir::is_reduction(expr->op)) {
        const Expr term = with_picks(expr->term(), joined(loops, {{expr->id, expr->extent()}}));
        return ir::with_operands(expr, {expr->extent(), term});
      }
      if (expr->op != Op::Read || !swept_.contains(expr->id)) return nullptr;
      const std::vector<ir::Loop> used = loops_used(expr, loops);
      Bounds bounds(program_);
      bounds.bind(loops);
      if (!can_store(used) || bounds.most(extents_of(used)) * 2 > bounds.most(program_.tensor(expr->id).shape))
        return nullptr;
      return stored("picked",
                    with_picks(bounds.simplify(written_out(program_, lets_.at(expr->id), expr, bounds)), used), used);
    });
  }

  Program& program_;
  std::map<int, size_t> last_writes_;
  std::map<int, int> writes_;
  std::map<int, int> narrowed_;
  Lets lets_;
  std::set<int> swept_;  // The lets that some total computes for itself.
  Totals totals_;
  ir::Statements out_;
};

}  // namespace

Totals expose_totals(Program& program, ir::Statements& statements) {
  Exposer exposer(program, statements);
  for (size_t i = 0; i < statements.size(); ++i) exposer.add(statements[i], i);
  return exposer.finish(statements);
}

}  // namespace tilewright::planning
