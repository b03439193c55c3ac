#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/nest.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/product_forms.h"
#include "compiler/planning/quotients.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

constexpr double kEnoughThreads = 0x1p16;
// A product that is left within another reduction loses the tensor cores, which costs more than any temporary.
constexpr double kMaxStoredProduct = 0x1p31;
// From this many turns on, sums around a product are taken of its results, and do not lengthen its k.
constexpr double kManyOuterTurns = 16;

// The turns of the outermost sums whose index only one factor has, as of a mean over a convolution's pixels.
double outer_turns(const Program& program, const Expr& sum) {
  const GuardedSum parts = GuardedSum::of(sum);
  const auto shared = std::ranges::find_if(parts.loops, [&](const ir::Loop& loop) {
    int users = 0;
    with_factors(parts.term, [&](const Expr& factor) {
      users += uses_index(factor, loop.index) ? 1 : 0;
      return factor;
    });
    return users > 1;
  });
  return shared == parts.loops.end() ? 1 : Bounds(program).most(ir::extents_of({parts.loops.begin(), shared}));
}

Expr replaced(const Expr& root, const Expr& old, const Expr& fresh) {
  return replace_outermost(root, [&](const Expr& expr) { return ir::equal(expr, old) ? fresh : nullptr; });
}

// Such as `j / 128` or `(j + 1) / 2`. Null where the reduction has none.
Expr quotient_in(const Expr& reduction, int index) {
  Expr found;
  ir::for_each_node(reduction, [&](const Expr& expr) {
    if (expr->op != ir::Op::Div || divisor_of(expr) == 0 || expr->free_indices != std::vector{index}) return;
    const Linear numerator(expr->operands[0]);
    if (numerator.constant >= 0 && numerator.constant < divisor_of(expr) &&
        same_value(expr->operands[0], ir::index(index) + numerator.constant)) {
      found = expr;
    }
  });
  return found;
}

bool sees_only_quotient(const Expr& reduction, int index) {
  const Expr quotient = quotient_in(reduction, index);
  return quotient && !uses_index(replaced(reduction, quotient, ir::integer(0)), index);
}

// `sum` with `place` for `stride * row + tap`, and that stride. Nothing where it sees them in any other way.
std::optional<std::pair<Expr, int64_t>> over_places(const Expr& sum, int row, int tap, int place) {
  int64_t stride = 0;
  const Expr moved = replace_outermost(sum, [&](const Expr& expr) -> Expr {
    if (!uses_index(expr, row) && !uses_index(expr, tap)) return expr;
    if (expr->type != ElementType::I64 || !slope(expr, row) || !slope(expr, tap)) return nullptr;
    const int64_t step = *slope(expr, tap);
    if (stride == 0 && step > 0) stride = *slope(expr, row) / step;
    if (stride < 1 || *slope(expr, row) != stride * step) return expr;
    return Linear(ir::substitute(expr, {{row, ir::integer(0)}, {tap, ir::index(place)}})).expr();
  });
  return stride < 1 || uses_index(moved, row) || uses_index(moved, tap) ? std::nullopt
                                                                        : std::optional(std::pair(moved, stride));
}

// A result that is only passed on, or left out, may as well be rounded at once.
ElementType stored_type(const Program& program, const ir::Statement& statement, const Expr& reduction) {
  const bool is_cast = statement.value->op == ir::Op::Cast;
  const ElementType type = is_cast ? statement.value->cast_type : program.tensor(statement.target).type;
  const auto is_choice = [&](const Expr& part) {
    return ir::equal(part, reduction) || !ir::any_node(part, [&](const Expr& e) { return ir::equal(e, reduction); });
  };
  const auto parts = outermost(is_cast ? statement.value->operands[0] : statement.value,
                               [](const Expr& expr) { return expr->op != ir::Op::Where; });
  const bool is_passed_on = statement.kind == ir::Statement::Kind::Define && std::ranges::all_of(parts, is_choice);
  return is_passed_on && is_half(type) && reduction->type == ElementType::F32 ? type : reduction->type;
}

class Hoister {
 public:
  Hoister(Program& program, ir::Statements& out) : program_(program), out_(out) {}

  void add(ir::Statement statement) {
    const Context context{statement, statement.loops, false};
    for (ir::Loop& loop : statement.loops) loop.extent = visit(loop.extent, {statement, statement.loops, true});
    for (Expr& index : statement.indices) index = visit(index, context);
    statement.value = visit(statement.value, context);
    out_.push_back(statement);
  }

 private:
  struct Context {
    const ir::Statement& statement;
    std::vector<ir::Loop> loops;  // The statement's own, then those of enclosing reductions.
    bool is_bound;                // In a loop's extent.
  };

  Expr visit(const Expr& root, const Context& context) {
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      if (ir::is_ranked(expr->op)) {
        const Context inside{context.statement, joined(context.loops, {{expr->id, expr->extent()}}), false};
        return ir::with_operands(expr, {expr->extent(), visit(expr->term(), inside), expr->place()});
      }
      if (Expr stored = hoisted_by_groups(expr, context)) return stored;
      const std::vector<ir::Loop> used = loops_used(expr, context.loops);
      if (is_whole_product(expr, context)) return expr;
      if (is_inner_product(expr, used, context)) return hoisted_product(expr, used, context);
      if (should_hoist(expr, used, context)) return hoisted(expr, used, expr->type);
      const Expr extent = visit(expr->extent(), {context.statement, context.loops, true});
      const Context inside{context.statement, joined(context.loops, {{expr->id, extent}}), context.is_bound};
      return ir::with_operands(expr, {extent, visit(expr->term(), inside)});
    });
  }

  // Tensor cores take the sums of a convolution as one. A loop of one turn does not repeat them.
  bool is_whole_product(const Expr& sum, const Context& context) const {
    const auto repeats = [&](const ir::Loop& loop) {
      return !uses_index(sum, loop.index) && !is_number(loop.extent, 1);
    };
    return context.statement.kind == ir::Statement::Kind::Define && !context.is_bound &&
           context.loops.size() == context.statement.loops.size() && std::ranges::none_of(context.loops, repeats) &&
           !has_reduction(sum->extent()) && is_product(program_, sum, context.loops) &&
           outer_turns(program_, sum) < kManyOuterTurns;
  }

  // One within another reduction, as a convolution is within a pooling.
  bool is_inner_product(const Expr& sum, const std::vector<ir::Loop>& used, const Context& context) const {
    return !program_.target.is_host() && program_.dense && context.loops.size() > context.statement.loops.size() &&
           sum->op == ir::Op::Sum &&
           (sum->reduction_depth > 1 || Bounds(program_).most(sum->extent()) >= kLongReduction) &&
           can_hoist(sum, used, context) && is_product(program_, sum, used) && outer_turns(program_, sum) == 1;
  }

  // It is computed once for each place `2 * j + u` of the windows around it, which then make one side.
  Expr hoisted_product(const Expr& sum, const std::vector<ir::Loop>& used, const Context& context) {
    for (size_t tap = 0; tap < used.size(); ++tap) {
      for (size_t row = 0; row < tap && !is_loop_of(context.statement.loops, used[tap].index); ++row) {
        const auto found = over_places(sum, used[row].index, used[tap].index, program_.index_count());
        if (!found || found->second > Bounds(program_).of(used[tap].extent).min) continue;
        const auto& [moved, stride] = *found;
        const Expr places = Linear((used[row].extent - 1) * stride + used[tap].extent).expr();
        if (Bounds(program_).of(places).max > plan::kMaxExtent) continue;
        std::vector<ir::Loop> loops = used;
        loops[row] = program_.add_loop(places);
        loops.erase(loops.begin() + tap);
        return ir::substitute(hoisted_product(moved, loops, context),
                              {{loops[row].index, ir::index(used[row].index) * stride + ir::index(used[tap].index)}});
      }
    }
    return hoisted(sum, used, sum->type);
  }

  // A reduction that sees an index only as `j / 128` is the same for that whole group. So is a transposed convolution
  // whose dilation is a multiple of its stride, which sees `(j + 1) / 2`.
  Expr hoisted_by_groups(const Expr& reduction, Context context) {
    if (const auto known = by_groups_.find(reduction); known != by_groups_.end()) return known->second;
    for (size_t i = 0; i < context.loops.size(); ++i) {
      const ir::Loop loop = context.loops[i];
      if (!sees_only_quotient(reduction, loop.index)) continue;
      const Expr quotient = quotient_in(reduction, loop.index);
      const int64_t shift = Linear(quotient->operands[0]).constant;
      // Residues along the last axis are dealt out by a launch of their own anyway.
      const int last = context.loops.back().index;
      const bool has_residues = quotient_in(reduction, last) && !sees_only_quotient(reduction, last);
      if (shift > 0 && (has_residues || !is_product(program_, reduction, context.loops))) continue;
      const ir::Loop group = program_.add_loop(ceil_div(loop.extent + shift, divisor_of(quotient)));
      const Expr of_group = replaced(reduction, quotient, ir::index(group.index));
      context.loops.insert(context.loops.begin() + i, group);
      const std::vector<ir::Loop> used = loops_used(of_group, context.loops);
      if (!should_hoist(of_group, used, context)) break;
      const Expr stored = hoisted(of_group, used, stored_type(program_, context.statement, reduction));
      return by_groups_[reduction] = ir::substitute(stored, {{group.index, quotient}});
    }
    return nullptr;
  }

  bool can_hoist(const Expr& reduction, const std::vector<ir::Loop>& used, const Context& context) const {
    const ir::Statement& statement = context.statement;
    if (statement.kind != ir::Statement::Kind::Define && ir::reads_tensor(reduction, statement.target)) return false;
    if (used.size() > plan::kMaxRank || !std::ranges::all_of(extents_of(used), ir::is_size_expr)) return false;
    const double elements = Bounds(program_).most(extents_of(used));
    return elements <= kMaxStoredElements || (elements <= kMaxStoredProduct && !program_.target.is_host() &&
                                              program_.dense && is_product(program_, reduction, used));
  }

  bool should_hoist(const Expr& reduction, const std::vector<ir::Loop>& used, const Context& context) const {
    if (!can_hoist(reduction, used, context)) return false;
    const ir::Statement& statement = context.statement;
    const bool is_definition = statement.kind == ir::Statement::Kind::Define;
    Bounds bounds(program_);
    if (context.is_bound || used.size() < context.loops.size()) return true;
    if (is_definition && context.loops.size() == statement.loops.size()) return false;
    if (bounds.most(reduction->extent()) < kLongReduction) return false;
    return !is_definition || bounds.most(extents_of(statement.loops)) < kEnoughThreads ||
           is_product(program_, reduction, used);
  }

  Expr hoisted(const Expr& reduction, const std::vector<ir::Loop>& used, ElementType type) {
    const auto loops = program_.loops_over(extents_of(used));
    std::map<int, Expr> renamed;
    for (size_t i = 0; i < used.size(); ++i) renamed[used[i].index] = ir::index(loops[i].index);
    if (const auto known = known_.find(reduction); known != known_.end()) return known->second;
    const int tensor = program_.add_temporary("reduced", type, extents_of(used));
    Hoister(program_, out_).add(program_.define(tensor, loops, ir::substitute(reduction, renamed)));
    return known_[reduction] = program_.read(tensor, indices_of(used));
  }

  Program& program_;
  ir::Statements& out_;
  ir::ExprMap<Expr> known_;
  ir::ExprMap<Expr> by_groups_;
};

// Two products that share no operand run in launches of their own.
ir::Statement with_one_launch_of_products(Program& program, ir::Statement statement, ir::Statements& out) {
  const auto reductions = outermost(statement.value, [](const Expr& expr) { return ir::is_reduction(expr->op); });
  if (statement.kind != ir::Statement::Kind::Define || can_share_launch(program, reductions, statement.loops)) {
    return statement;
  }
  const auto last = std::find_if(reductions.rbegin(), reductions.rend(), [&](const Expr& reduction) {
    return is_product(program, reduction, statement.loops);
  });
  statement.value = replace_outermost(statement.value, [&](const Expr& expr) -> Expr {
    if (!ir::is_reduction(expr->op)) return nullptr;
    if (ir::equal(expr, *last)) return expr;
    const int tensor = program.add_temporary("reduced", expr->type, extents_of(statement.loops));
    out.push_back(program.define(tensor, statement.loops, expr));
    return program.read(tensor, statement.indices);
  });
  return statement;
}

}  // namespace

void hoist_reductions(Program& program, ir::Statements& statements) {
  ir::Statements hoisted;
  for (const ir::Statement& statement : std::exchange(statements, {})) Hoister(program, hoisted).add(statement);
  for (const ir::Statement& statement : hoisted) {
    statements.push_back(with_one_launch_of_products(program, statement, statements));
  }
}

}  // namespace tilewright::planning
