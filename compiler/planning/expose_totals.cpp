#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/group_products.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/scores.h"
#include "compiler/planning/sweep.h"
#include "compiler/planning/windows.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Floats count exactly up to here.
constexpr int64_t kMostCounted = 1 << 24;
constexpr int64_t kMostKeysInPage = 256;

class Exposer {
 public:
  Exposer(Program& program, const ir::Statements& statements, bool spares_groups)
      : program_(program), spares_groups_(spares_groups) {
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
        program_.tensor(statement.target).role == ir::Role::Let && !ir::is_ranked(statement.value->op) &&
        std::ranges::all_of(program_.owners_read(statement), is_settled)) {
      narrow(statement);
      lets_[statement.target] = statement;
    }
    if (statement.kind == ir::Statement::Kind::Define || !ir::reads_tensor(statement.value, statement.target))
      statement.value = with_totals(statement.value, statement.loops);
    // A product can be a total or a score, but not both. The larger result is the one to spare.
    if (lets_.contains(statement.target) && most_spared_ >= elements_of(statement.target))
      lets_[statement.target] = statement;
    most_spared_ = 0;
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

  double elements_of(int tensor) const { return Bounds(program_).most(program_.tensor(tensor).shape); }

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

  // A reduction over pages and the places in each, as one over their keys. Null for any other.
  Expr over_pages(const Expr& outer) {
    const Expr& inner = outer->term();
    if (inner->op != outer->op || ir::is_arg_reduction(outer->op) || !ir::is_size_expr(outer->extent())) return nullptr;
    const int64_t length = constant_of(inner->extent()).value_or(0);
    if (length < 1 || length > kMostKeysInPage ||
        Bounds(program_).most({outer->extent(), inner->extent()}) > plan::kMaxExtent) {
      return nullptr;
    }
    const ir::Loop key = program_.add_loop(outer->extent() * length);
    const Expr at = ir::index(key.index);
    return ir::reduce(outer->op, key.index, key.extent,
                      ir::substitute(inner->term(), {{outer->id, at / length}, {inner->id, at % length}}));
  }

  Expr with_totals(const Expr& root, const std::vector<ir::Loop>& loops) {
    return ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      if (ir::is_ranked(expr->op)) return expr;
      const std::vector<ir::Loop> used = loops_used(expr, loops);
      for (const Expr& whole : {expr, over_pages(expr)}) {
        if (Expr total = whole && can_store(used) ? as_total(whole, used) : nullptr) return total;
      }
      const Expr term = with_totals(expr->term(), joined(loops, {{expr->id, expr->extent()}}));
      return ir::with_operands(expr, {expr->extent(), term});
    });
  }

  Expr as_total(const Expr& reduction, const std::vector<ir::Loop>& loops) {
    Bounds bounds(program_);
    bounds.bind(loops);
    const Expr& term = reduction->term();
    if (reduction->op == Op::Sum && term->type == ElementType::I64 && term->op == Op::Cast &&
        term->operands[0]->type == ElementType::Bool && bounds.most(reduction->extent()) <= kMostCounted) {
      const Expr one_or_zero = ir::cast(ElementType::F32, term->operands[0]);
      const Expr count = as_total(ir::reduce(Op::Sum, reduction->id, reduction->extent(), one_or_zero), loops);
      return count ? ir::cast(ElementType::I64, count) : nullptr;
    }
    const auto matched = match_total(program_, lets_, reduction, loops);
    if (!matched || (spares_groups_ && has_weights_for_each_row(*matched))) return nullptr;
    swept_.insert(matched->lets.begin(), matched->lets.end());
    for (int let : matched->lets) most_spared_ = std::max(most_spared_, elements_of(let));
    const auto inside_as_total = [&](const Window& window, const std::vector<ir::Loop>& over) -> Expr {
      const Expr inside = as_total(inside_of(program_, window), over);
      return inside ? with_outside(program_, window, over, inside) : nullptr;
    };
    const auto on_let = window_on_let(program_, reduction, loops, matched->lets);
    if (Expr total = on_let ? inside_as_total(*on_let, loops) : nullptr) return total;
    const auto on_keys = window_on_keys(program_, matched->reduction, matched->loops);
    const Expr total = on_keys ? inside_as_total(*on_keys, matched->loops) : nullptr;
    return ir::substitute(total ? total : stored(*matched), matched->origins);
  }

  // No two rows of its sweep could share a tile.
  bool has_weights_for_each_row(const MatchedTotal& total) const {
    const Expr& reduction = total.reduction;
    const auto loops = joined(total.loops, {{reduction->id, reduction->extent()}});
    const auto chooses = [&](const Expr& expr) { return expr->op == Op::Read && !ir::uses_index(expr, reduction->id); };
    const auto is_chosen = [&](const Expr& expr) {
      return expr->op == Op::Read && ir::any_node(expr->operands, chooses);
    };
    return ir::any_node(reduction->term(), [&](const Expr& score) {
      return score->op == Op::Sum && ir::any_node(score, is_chosen) && !match_contraction(program_, score, loops);
    });
  }

  Expr stored(const MatchedTotal& total) {
    const Expr read = stored("total", total.reduction, total.loops);
    const auto column = std::ranges::find(total.loops, total.column, &ir::Loop::index);
    totals_[read->id] = total.column < 0 ? -1 : out_.back().loops[column - total.loops.begin()].index;
    return read;
  }

  // A reader that picks a few scores, as a loss picks its targets', computes them again.
  Expr with_picks(const Expr& root, const std::vector<ir::Loop>& loops) {
    return ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (ir::is_ranked(expr->op)) return expr;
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
  bool spares_groups_;
  std::map<int, size_t> last_writes_;
  std::map<int, int> writes_;
  std::map<int, int> narrowed_;
  Lets lets_;
  std::set<int> swept_;     // The lets that some total computes for itself.
  double most_spared_ = 0;  // The elements of the largest of those, in the present statement.
  Totals totals_;
  ir::Statements out_;
};

Totals exposed(Program& program, ir::Statements& statements, bool spares_groups) {
  Exposer exposer(program, statements, spares_groups);
  for (size_t i = 0; i < statements.size(); ++i) exposer.add(statements[i], i);
  return exposer.finish(statements);
}

}  // namespace

Totals expose_totals(Program& program, ir::Statements& statements) { return exposed(program, statements, false); }

Totals expose_totals_beside_groups(Program& program, ir::Statements& statements) {
  return exposed(program, statements, true);
}

}  // namespace tilewright::planning
