#include "compiler/planning/approximation.h"

#include <algorithm>
#include <set>

#include "compiler/planning/algebra.h"
#include "compiler/planning/finished_statistics.h"
#include "compiler/planning/nest.h"
#include "compiler/planning/product_forms.h"
#include "compiler/planning/reciprocal_sign.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Squares and cubes are products.
bool is_general_power(const Expr& expr) {
  return expr->op == Op::Pow && !is_number(expr->operands[1], 2) && !is_number(expr->operands[1], 3);
}

bool is_threshold(const Expr& expr) {
  const bool takes_float = !expr->operands.empty() && is_float(expr->operands.back()->type);
  const bool is_step = expr->op == Op::Floor || expr->op == Op::Round || expr->op == Op::Mod ||
                       (expr->op == Op::Cast && is_narrow_float(expr->cast_type));
  return takes_float && (!is_float(expr->type) || is_step);
}

// Approximate instructions would show in a result that a threshold decides.
bool decides(const Expr& expr) {
  if (!is_threshold(expr)) return false;
  const Expr divisor = divisor_of_sign_test(expr);
  return ir::any_node(divisor ? divisor : expr, [](const Expr& node) {
    return node->op == Op::Div || node->op == Op::Sqrt || is_general_power(node);
  });
}

Approximate choose_for(const std::vector<Expr>& roots, const std::vector<ElementType>& read,
                       const std::vector<ElementType>& kept) {
  if (std::ranges::all_of(kept, is_half) && !ir::any_node(roots, decides)) return Approximate::All;
  const auto is_wide = [](ElementType type) { return is_float(type) && bits_of(type) > 16; };
  return std::ranges::any_of(read, is_half) && std::ranges::none_of(read, is_wide) ? Approximate::Exp
                                                                                   : Approximate::Nothing;
}

bool has_extremum_of_approximations(const ir::Operator& op) {
  std::set<int> approximated;
  const auto is_approximated = [&](const Expr& expr) {
    constexpr Op kApproximated[] = {Op::Div,     Op::Sqrt, Op::Exp, Op::Exp2, Op::Tanh,
                                    Op::Sigmoid, Op::Sin,  Op::Cos, Op::Erf};
    if (is_general_power(expr)) return true;
    return expr->op == Op::Read ? approximated.contains(expr->id)
                                : is_float(expr->type) && std::ranges::count(kApproximated, expr->op) > 0;
  };
  const auto is_such_extremum = [&](const Expr& expr) {
    return (expr->op == Op::MaxOver || expr->op == Op::MinOver || ir::is_ranked(expr->op)) &&
           ir::any_node(expr, is_approximated);
  };
  return std::ranges::any_of(op.statements, [&](const ir::Statement& statement) {
    if (ir::any_node(statement.value, is_such_extremum)) return true;
    if (ir::any_node(statement.value, is_approximated)) approximated.insert(statement.target);
    return false;
  });
}

// Whether the lets of an operator reach nothing but 16-bit results, and those by no threshold.
bool only_feeds_halves(const ir::Operator& op) {
  const auto is_wide_result = [](const ir::Tensor& tensor) { return is_written(tensor.role) && !is_half(tensor.type); };
  const auto reads_let = [&](const Expr& expr) { return is_read(expr) && op.tensors[expr->id].role == ir::Role::Let; };
  const auto decides_by_let = [&](const Expr& expr) {
    return decides(expr) || (is_threshold(expr) && ir::any_node(expr, reads_let));
  };
  return std::ranges::none_of(op.tensors, is_wide_result) &&
         std::ranges::none_of(op.statements, [&](const ir::Statement& statement) {
           return ir::any_node(statement.expressions(), decides_by_let);
         });
}

// Its terms take no products, and some of them a function that an approximation would shorten.
bool sums_slow_terms(const Program& program, const Nest& nest) {
  const std::vector<Expr> reductions = nodes_of(nest, [](const Expr& expr) { return ir::is_reduction(expr->op); });
  const auto is_plain = [&](const Expr& reduction) {
    return is_row_reduction(program, nest, reduction) && !is_product(program, reduction, nest.rows);
  };
  const auto is_slow = [](const Expr& reduction) { return is_slow_to_repeat(reduction->term()); };
  return std::ranges::any_of(reductions, is_slow) && std::ranges::all_of(reductions, is_plain);
}

}  // namespace

std::optional<Approximate> approximations_throughout(const ir::Operator& op) {
  if (!has_extremum_of_approximations(op)) return std::nullopt;
  std::vector<Expr> roots;
  std::set<int> statistics;  // Outputs that hold a bare reduction, on the way to the others.
  for (const ir::Statement& statement : op.statements) {
    roots.push_back(statement.value);
    if (ir::is_reduction(statement.value->op) && &statement != &op.statements.back())
      statistics.insert(statement.target);
  }
  std::vector<ElementType> read;
  std::vector<ElementType> kept;
  for (int id = 0; id < op.tensors.size(); ++id) {
    const ir::Tensor& tensor = op.tensors[id];
    if (tensor.role == ir::Role::Let || tensor.role == ir::Role::Scalar) continue;
    if (tensor.role != ir::Role::Output) read.push_back(tensor.type);
    const auto reads_it = [&](const Expr& root) { return ir::reads_tensor(root, id); };
    if (is_written(tensor.role) && !(statistics.contains(id) && std::ranges::any_of(roots, reads_it)))
      kept.push_back(tensor.type);
  }
  return choose_for(roots, read, kept);
}

Approximate approximations_for(const Program& program, const Nest& nest) {
  if (program.approximations) return *program.approximations;
  std::vector<ElementType> read;
  for (const Expr& expr : nodes_of(nest, [](const Expr& e) { return e->op == Op::Read; }))
    read.push_back(program.tensor(expr->id).type);
  std::vector<ElementType> kept;
  bool keeps_lets = false;
  for (const Phase& phase : nest.phases) {
    for (const Store& store : phase.stores) {
      kept.push_back(program.tensor(store.tensor).type);
      keeps_lets = keeps_lets || (program.tensor(store.tensor).role == ir::Role::Let && !is_half(kept.back()));
    }
  }
  if (keeps_lets && !program.target.is_host() && sums_slow_terms(program, nest) &&
      only_feeds_halves(program.source())) {
    kept.clear();
  }
  return choose_for(expressions_of(nest), read, kept);
}

}  // namespace tilewright::planning
