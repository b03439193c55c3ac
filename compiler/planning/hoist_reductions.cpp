#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

constexpr double kEnoughThreads = 0x1p16;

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
      if (should_hoist(expr, used, context)) return hoisted(expr, used);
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
           !has_reduction(sum->extent()) && is_product(program_, sum, context.loops);
  }

  // A reduction that sees an index only as `j / 128` is the same for that whole group.
  Expr hoisted_by_groups(const Expr& reduction, Context context) {
    if (const auto known = by_groups_.find(reduction); known != by_groups_.end()) return known->second;
    for (size_t i = 0; i < context.loops.size(); ++i) {
      const ir::Loop loop = context.loops[i];
      int64_t length = 0;
      ir::for_each_node(reduction, [&](const Expr& expr) { length = group_length(expr, loop.index).value_or(length); });
      if (length == 0) continue;
      const ir::Loop group = program_.add_loop(ceil_div(loop.extent, length));
      const Expr of_group = with_group(reduction, loop.index, length, ir::index(group.index));
      if (ir::uses_index(of_group, loop.index)) continue;
      context.loops.insert(context.loops.begin() + i, group);
      const std::vector<ir::Loop> used = loops_used(of_group, context.loops);
      if (!should_hoist(of_group, used, context)) break;
      return by_groups_[reduction] =
                 ir::substitute(hoisted(of_group, used), {{group.index, ir::index(loop.index) / length}});
    }
    return nullptr;
  }

  bool should_hoist(const Expr& reduction, const std::vector<ir::Loop>& used, const Context& context) const {
    const ir::Statement& statement = context.statement;
    const bool is_definition = statement.kind == ir::Statement::Kind::Define;
    if (!is_definition && ir::reads_tensor(reduction, statement.target)) return false;
    if (used.size() > plan::kMaxRank || !std::ranges::all_of(extents_of(used), ir::is_size_expr)) return false;
    Bounds bounds(program_);
    if (bounds.most(extents_of(used)) > kMaxStoredElements) return false;
    if (context.is_bound || used.size() < context.loops.size()) return true;
    if (is_definition && context.loops.size() == statement.loops.size()) return false;
    if (bounds.most(reduction->extent()) < kLongReduction) return false;
    return !is_definition || bounds.most(extents_of(statement.loops)) < kEnoughThreads ||
           is_product(program_, reduction, used);
  }

  Expr hoisted(const Expr& reduction, const std::vector<ir::Loop>& used) {
    const auto loops = program_.loops_over(extents_of(used));
    std::map<int, Expr> renamed;
    for (size_t i = 0; i < used.size(); ++i) renamed[used[i].index] = ir::index(loops[i].index);
    if (const auto known = known_.find(reduction); known != known_.end()) return known->second;
    const int tensor = program_.add_temporary("reduced", reduction->type, extents_of(used));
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
