#include "compiler/gradient/transpose.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/gradient/products.h"
#include "compiler/ir/signature.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

bool is_positive_literal(const Expr& expr) { return expr->op == Op::Integer && expr->integer > 0; }

bool reads_data(const Expr& root) {
  return ir::any_node(root, [](const Expr& expr) { return expr->op == Op::Read; });
}

Expr without_offset(const Expr& at) {
  for (int side = 0; side < 2 && at->op == Op::Add; ++side) {
    if (ir::is_size_expr(at->operands[side])) return without_offset(at->operands[1 - side]);
  }
  return at;
}

bool is_term_of(const Expr& sum, const ir::Loop& loop) {
  if (sum->op != Op::Add) return is_index(sum, loop.index);
  return is_term_of(sum->operands[0], loop) || is_term_of(sum->operands[1], loop);
}

// Values for some loops' indices, at which an index expression has a wanted value.
struct Solution {
  std::map<int, Expr> values;
  std::vector<Expr> conditions;
  Context new_loops;  // Over the several turns that reach one element.
};

class Transposer {
 public:
  Transposer(Builder& builder, Scatter scatter)
      : builder_(builder),
        scatter_(std::move(scatter)),
        exposed_(with_parameters_exposed(builder, scatter_.adjoint.value, scatter_.loops)),
        has_exposed_(exposed_ != scatter_.adjoint.value) {}

  Scatter with_inner_sums() {
    Scatter outer{{}, scatter_.indices};
    std::vector<Expr> choosers = scatter_.indices;
    for (size_t i = scatter_.loops.size(); i-- > 0;) {
      const ir::Loop loop = scatter_.loops[i];
      if (std::ranges::none_of(choosers, [&](const Expr& expr) { return ir::uses_index(expr, loop.index); })) continue;
      choosers.push_back(loop.extent);
      outer.loops.insert(outer.loops.begin(), loop);
      scatter_.loops.erase(scatter_.loops.begin() + i);
    }
    outer.adjoint = nest();
    return outer;
  }

  std::optional<Masked> sum_at(const Context& element) {
    element_ = element;
    const std::set<size_t> joined = solve_split_indices();
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < element_.size(); ++axis) {
      if (joined.contains(axis)) continue;
      axes.insert(scatter_.indices[axis]->op == Op::Index ? axes.begin() : axes.end(), axis);
    }
    for (size_t axis : axes) {
      if (!solve_axis(axis)) return std::nullopt;
    }
    const Masked sum = nest();
    // A solved index may have made an outer loop's extent depend on an inner loop.
    return ir::loops_used(sum.value, scatter_.loops).empty() ? std::optional(sum) : std::nullopt;
  }

  // Whether it is a batch of products, and reads slices or heads that lie side by side in one tensor.
  bool is_batch_on_view() const {
    const std::vector<Expr>& indices = scatter_.indices;
    const auto is_plain = [](const Expr& at) {
      return at->op == Op::Index || ((at->op == Op::Div || at->op == Op::Mod) && at->operands[0]->op == Op::Index);
    };
    const auto places = [&](const ir::Loop& loop) {
      return std::ranges::any_of(indices, [&](const Expr& at) { return ir::uses_index(at, loop.index); });
    };
    const auto is_batch = [&](const ir::Loop& loop) {
      std::set<int> tensors;
      ir::for_each_node(scatter_.adjoint.value, [&](const Expr& expr) {
        if (expr->op == Op::Read && ir::uses_index(expr, loop.index)) tensors.insert(expr->id);
      });
      return places(loop) && tensors.size() > 1;
    };
    return !std::ranges::all_of(indices, is_plain) && !std::ranges::all_of(scatter_.loops, places) &&
           std::ranges::all_of(indices, [&](const Expr& at) { return is_plain(at) || is_view(at); }) &&
           std::ranges::any_of(scatter_.loops, is_batch);
  }

 private:
  // Unlike a window, it does not overlap itself.
  bool is_view(const Expr& position) const {
    const Expr at = without_offset(position);
    if (at->op == Op::Index || ir::is_size_expr(at)) return true;
    if (at->op == Op::Div) return at->operands[0]->op == Op::Index && ir::is_size_expr(at->operands[1]);
    for (int side = 0; side < 2 && at->op == Op::Add; ++side) {
      const Expr outer = without_offset(at->operands[side]);
      const Expr inner = without_offset(at->operands[1 - side]);
      for (const ir::Loop& loop : scatter_.loops) {
        for (int factor = 0; factor < 2 && outer->op == Op::Mul && is_index(inner, loop.index); ++factor) {
          if (ir::equal(outer->operands[factor], loop.extent)) return is_view(outer->operands[1 - factor]);
        }
      }
    }
    return false;
  }

  // `i / n` on one axis and `i % n` on another give `i`. Returns those axes.
  std::set<size_t> solve_split_indices() {
    std::set<size_t> solved;
    for (size_t inner = 0; inner < element_.size(); ++inner) {
      const Expr rest = scatter_.indices[inner];
      if (rest->op != Op::Mod || !is_positive_literal(rest->operands[1]) ||
          !ir::equal(rest->operands[1], element_[inner].extent)) {
        continue;
      }
      const Expr quotient = divide(rest->operands[0], rest->operands[1]);
      const size_t outer =
          std::ranges::find_if(scatter_.indices, [&](const Expr& at) { return ir::equal(at, quotient); }) -
          scatter_.indices.begin();
      const auto is_split = [&](const ir::Loop& loop) { return is_index(rest->operands[0], loop.index); };
      const auto split = std::ranges::find_if(scatter_.loops, is_split);
      if (outer == element_.size() || split == scatter_.loops.end()) continue;
      const bool is_exact = is_positive_literal(split->extent) && is_positive_literal(element_[outer].extent) &&
                            split->extent->integer / rest->operands[1]->integer >= element_[outer].extent->integer;
      const size_t earlier_conditions = conditions_.size();
      const Expr whole =
          add(mul(ir::index(element_[outer].index), rest->operands[1]), ir::index(element_[inner].index));
      adopt({.values = {{rest->operands[0]->id, whole}}}, element_[inner]);
      if (is_exact) conditions_.resize(earlier_conditions);
      solved.insert({outer, inner});
    }
    return solved;
  }

  bool solve_axis(size_t axis) {
    const Expr index = scatter_.indices[axis];
    const Expr wanted = ir::index(element_[axis].index);
    bool is_known = true;
    for (const ir::Loop& loop : Context(scatter_.loops)) {
      if (!ir::uses_index(index, loop.index)) continue;
      is_known = false;
      Solution direct;
      Solution by_groups;
      const bool is_direct = solve(index, wanted, loop.index, direct);
      if (is_direct || solve_groups(index, element_[axis], loop, by_groups)) {
        adopt(is_direct ? direct : by_groups, element_[axis]);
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

  // `index / size` and `index % size`, as when several heads share their keys.
  bool solve_groups(const Expr& expr, const ir::Loop& axis, const ir::Loop& loop, Solution& solution) {
    if ((expr->op != Op::Div && expr->op != Op::Mod) || !is_index(expr->operands[0], loop.index)) return false;
    const Expr& size = expr->operands[1];
    if (!ir::is_length(size) || !ir::is_length(loop.extent)) return false;
    if (expr->op == Op::Mod && !ir::equal(size, axis.extent)) return false;
    const Expr wanted = ir::index(axis.index);
    const Expr one = ir::integer(1);
    const int member = builder_.op.add_index("q");
    if (expr->op == Op::Mod) {
      solution.values[loop.index] = add(mul(ir::index(member), size), wanted);
      solution.new_loops.push_back(
          {member, divide(add(loop.extent, ir::binary(Op::Max, sub(size, one), ir::integer(0))), size)});
      return true;
    }
    // Division by zero gives 0: the first group then has every member.
    const Expr all_if_zero = mul(loop.extent, sub(one, ir::binary(Op::Min, size, one)));
    solution.values[loop.index] = add(mul(wanted, size), ir::index(member));
    solution.new_loops.push_back({member, ir::binary(Op::Max, size, all_if_zero)});
    solution.conditions.push_back(ir::binary(Op::Or, less(ir::integer(0), size), same(wanted, ir::integer(0))));
    return true;
  }

  void adopt(const Solution& solution, const ir::Loop& axis) {
    conditions_.insert(conditions_.end(), solution.conditions.begin(), solution.conditions.end());
    for (const auto& [index, extent] : scatter_.loops) {
      const auto solved = solution.values.find(index);
      if (solved == solution.values.end()) continue;
      const Expr& value = solved->second;
      if (ir::may_be_negative(value)) conditions_.push_back(ir::binary(Op::LessEqual, ir::integer(0), value));
      if (is_index(value, axis.index) && ir::equal(extent, axis.extent)) continue;
      // Like a `where`, a bound from indices or data leaves terms out whatever they are.
      (ir::is_size_expr(extent) ? conditions_ : scatter_.adjoint.masks).push_back(less(value, extent));
    }
    std::erase_if(scatter_.loops, [&](const ir::Loop& loop) { return solution.values.contains(loop.index); });
    scatter_.loops.insert(scatter_.loops.begin(), solution.new_loops.begin(), solution.new_loops.end());

    const auto apply = [&](Expr& expr) { expr = ir::substitute(expr, solution.values); };
    for (ir::Loop& loop : scatter_.loops) apply(loop.extent);
    std::ranges::for_each(scatter_.indices, apply);
    std::ranges::for_each(conditions_, apply);
    std::ranges::for_each(scatter_.adjoint.masks, apply);
    apply(scatter_.adjoint.value);
    apply(exposed_);
  }

  // Each condition goes as far out as it can, which leaves a contraction plain.
  Masked nest() {
    Masked sum = scatter_.adjoint;
    std::optional<MatrixProduct> product = as_matrix_product(builder_, exposed_, scatter_.loops, sum.masks);
    const bool has_masked_operand = sum.masks.size() < scatter_.adjoint.masks.size();
    const bool scales_elements = product && product->outside && !product->outside->free_indices.empty();
    if (!has_exposed_ && !has_masked_operand && !scales_elements) product.reset();
    if (product) sum.value = product->term;
    for (auto loop = scatter_.loops.rbegin(); loop != scatter_.loops.rend(); ++loop) {
      std::vector<Expr> here;
      const auto belongs_here = [&](const Expr& condition) {
        return ir::uses_index(condition, loop->index) && here.emplace_back(condition);
      };
      std::erase_if(conditions_, belongs_here);
      std::erase_if(sum.masks, belongs_here);
      sum.value = ir::reduce(Op::Sum, loop->index, loop->extent, only_if_all(here, sum.value));
    }
    if (product && product->outside) sum.value = mul(sum.value, product->outside);
    sum.value = only_if_all(conditions_, sum.value);
    sum.has_holes = sum.has_holes || sum.masks.size() < scatter_.adjoint.masks.size();
    return sum;
  }

  Builder& builder_;
  Scatter scatter_;
  Expr exposed_;  // The adjoint's value, for where it makes a matrix product.
  bool has_exposed_;
  Context element_;
  std::vector<Expr> conditions_;
};

}  // namespace

std::optional<Masked> as_sum(Builder& builder, Scatter scatter, const Context& element) {
  return Transposer(builder, std::move(scatter)).sum_at(element);
}

Scatter with_view_named(Builder& builder, const std::string& name, Scatter scatter) {
  if (!Transposer(builder, scatter).is_batch_on_view()) return scatter;
  Scatter outer = with_inner_sums(builder, std::move(scatter));
  Context axes = outer.loops;
  const auto last =
      std::ranges::find_if(axes, [&](const ir::Loop& loop) { return is_term_of(outer.indices.back(), loop); });
  if (last != axes.end()) std::rotate(last, last + 1, axes.end());
  outer.adjoint.value = builder.name_value(name, outer.adjoint.value, axes);
  return outer;
}

Scatter with_inner_sums(Builder& builder, Scatter scatter) {
  return Transposer(builder, std::move(scatter)).with_inner_sums();
}

}  // namespace tilewright::gradient
