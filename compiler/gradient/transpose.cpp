#include "compiler/gradient/transpose.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

bool is_positive_literal(const Expr& expr) { return expr->op == Op::Integer && expr->integer > 0; }

bool reads_data(const Expr& root) {
  return ir::any_node(root, [](const Expr& expr) { return expr->op == Op::Read; });
}

// Values for some loops' indices, at which an index expression has a wanted value.
struct Solution {
  std::map<int, Expr> values;
  std::vector<Expr> conditions;
  Context new_loops;  // Over the several turns that reach one element.
};

class Transposer {
 public:
  Transposer(Builder& builder, Scatter scatter, const Context& element)
      : builder_(builder), scatter_(std::move(scatter)), element_(element) {}

  std::optional<Expr> run() {
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < element_.size(); ++axis) {
      axes.insert(scatter_.indices[axis]->op == Op::Index ? axes.begin() : axes.end(), axis);
    }
    for (size_t axis : axes) {
      if (!solve_axis(axis)) return std::nullopt;
    }
    return nest();
  }

 private:
  bool solve_axis(size_t axis) {
    const Expr index = scatter_.indices[axis];
    const Expr wanted = ir::index(element_[axis].index);
    bool is_known = true;
    for (const ir::Loop& loop : Context(scatter_.loops)) {
      if (!ir::uses_index(index, loop.index)) continue;
      is_known = false;
      if (Solution solution; solve(index, wanted, loop.index, solution)) {
        adopt(solution, element_[axis]);
        return true;
      }
    }
    if (is_known) conditions_.push_back(same(index, wanted));
    return is_known;
  }

  // The loop of `inner`, where `expr` is `outer * extent + inner` as in a reshape.
  const ir::Loop* inner_of_reshape(const Expr& expr, int outer) const {
    for (int side = 0; side < 2 && expr->op == Op::Add; ++side) {
      const Expr& scaled = expr->operands[side];
      for (const ir::Loop& loop : scatter_.loops) {
        if (loop.index == outer || !is_index(expr->operands[1 - side], loop.index) || !ir::is_size_expr(loop.extent))
          continue;
        const Expr index = ir::index(outer);
        if (ir::equal(scaled, mul(index, loop.extent)) || ir::equal(scaled, mul(loop.extent, index))) return &loop;
      }
    }
    return nullptr;
  }

  bool solve(const Expr& expr, const Expr& wanted, int index, Solution& solution) {
    if (is_index(expr, index)) {
      solution.values[index] = wanted;
      return true;
    }
    if (const ir::Loop* inner = inner_of_reshape(expr, index)) {
      solution.values = {{index, divide(wanted, inner->extent)},
                         {inner->index, ir::binary(Op::Mod, wanted, inner->extent)}};
      return true;
    }
    if (expr->op == Op::Neg) return solve(expr->operands[0], ir::unary(Op::Neg, wanted), index, solution);
    if (expr->op < Op::Add || expr->op > Op::Div) return false;
    const bool is_left = ir::uses_index(expr->operands[0], index);
    const Expr& unknown = expr->operands[is_left ? 0 : 1];
    const Expr& known = expr->operands[is_left ? 1 : 0];
    if (ir::uses_index(known, index) || reads_data(known)) return false;

    if (expr->op == Op::Add) return solve(unknown, sub(wanted, known), index, solution);
    if (expr->op == Op::Sub) return solve(unknown, is_left ? add(wanted, known) : sub(known, wanted), index, solution);
    if (!is_positive_literal(known) || (expr->op == Op::Div && !is_left)) return false;
    if (expr->op == Op::Mul) {
      solution.conditions.push_back(same(ir::binary(Op::Mod, wanted, known), ir::integer(0)));
      return solve(unknown, divide(wanted, known), index, solution);
    }
    const int remainder = builder_.op.add_index("q");
    solution.new_loops.push_back({remainder, known});
    return solve(unknown, add(mul(wanted, known), ir::index(remainder)), index, solution);
  }

  void adopt(const Solution& solution, const ir::Loop& axis) {
    conditions_.insert(conditions_.end(), solution.conditions.begin(), solution.conditions.end());
    for (const auto& [index, extent] : scatter_.loops) {
      const auto solved = solution.values.find(index);
      if (solved == solution.values.end()) continue;
      const Expr& value = solved->second;
      if (ir::may_be_negative(value)) conditions_.push_back(ir::binary(Op::LessEqual, ir::integer(0), value));
      if (!is_index(value, axis.index) || !ir::equal(extent, axis.extent)) conditions_.push_back(less(value, extent));
    }
    std::erase_if(scatter_.loops, [&](const ir::Loop& loop) { return solution.values.contains(loop.index); });
    scatter_.loops.insert(scatter_.loops.begin(), solution.new_loops.begin(), solution.new_loops.end());

    const auto apply = [&](Expr& expr) { expr = ir::substitute(expr, solution.values); };
    for (ir::Loop& loop : scatter_.loops) apply(loop.extent);
    std::ranges::for_each(scatter_.indices, apply);
    std::ranges::for_each(conditions_, apply);
    apply(scatter_.value);
  }

  // Each condition goes as far out as it can, which leaves a contraction plain.
  std::optional<Expr> nest() {
    Expr sum = scatter_.value;
    const auto guard_with = [&](const auto& belongs_here) {
      Expr all;
      for (const Expr& condition : conditions_) {
        if (belongs_here(condition)) all = all ? ir::binary(Op::And, all, condition) : condition;
      }
      std::erase_if(conditions_, belongs_here);
      if (all) sum = only_if(all, sum);
    };
    for (auto loop = scatter_.loops.rbegin(); loop != scatter_.loops.rend(); ++loop) {
      guard_with([&](const Expr& condition) { return ir::uses_index(condition, loop->index); });
      sum = ir::reduce(Op::Sum, loop->index, loop->extent, sum);
    }
    guard_with([](const Expr&) { return true; });
    // A solved index may have made an outer loop's extent depend on an inner loop.
    const auto escapes = [&](const ir::Loop& loop) { return ir::uses_index(sum, loop.index); };
    return std::ranges::any_of(scatter_.loops, escapes) ? std::nullopt : std::optional(sum);
  }

  Builder& builder_;
  Scatter scatter_;
  const Context& element_;
  std::vector<Expr> conditions_;
};

}  // namespace

std::optional<Expr> as_sum(Builder& builder, Scatter scatter, const Context& element) {
  return Transposer(builder, std::move(scatter), element).run();
}

}  // namespace tilewright::gradient
