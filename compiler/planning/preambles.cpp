#include "compiler/planning/preambles.h"

#include <algorithm>
#include <map>

#include "compiler/planning/advice.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

bool is_one_plain_phase(const Nest& nest) {
  return nest.phases.size() == 1 && nest.phases[0].spread.empty() && nest.phases[0].serial.empty();
}

bool multiplies_tiles(const Program& program, const Nest& nest) {
  const std::vector<Expr> sums = row_reductions(program, nest);
  const auto is_product = [&](const Expr& sum) { return match_contraction(program, sum, nest.rows).has_value(); };
  return is_one_plain_phase(nest) && !sums.empty() && std::ranges::all_of(sums, is_product);
}

// Reductions that differ only in the names of their indices become one.
void unify_reductions(Nest& nest) {
  std::map<int, ir::ExprMap<int>> names;  // By depth and extent.
  transform(nest, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      if (!ir::is_reduction(expr->op)) return expr;
      ir::Node node = *expr;
      node.id = names[expr->reduction_depth].emplace(expr->extent(), expr->id).first->second;
      node.operands[1] = ir::substitute(expr->term(), {{expr->id, ir::index(node.id)}});
      return ir::make(std::move(node));
    });
  });
}

bool is_short_work(const Program& program, const Nest& nest) {
  Bounds bounds(program);
  const auto is_short = [&](const Expr& reduction) {
    return is_row_reduction(program, nest, reduction) && !ir::is_ranked(reduction->op) &&
           constant_of(reduction->extent()).value_or(INT64_MAX) <= kLongestPreambleRow &&
           loops_used(reduction, nest.rows).size() <= 1;
  };
  const auto is_plain_let = [&](const Store& store) {
    return program.tensor(store.tensor).role == ir::Role::Let && is_number(store.guard, 1) &&
           bounds.most(program.tensor(store.tensor).shape) <= kMostPreambleRows;
  };
  const std::vector<Expr> reductions = nodes_of(nest, [](const Expr& expr) { return ir::is_reduction(expr->op); });
  return is_one_plain_phase(nest) && nest.rows.size() <= 1 && !reductions.empty() &&
         reductions.size() <= kMostPreambleReductions && nest.phases[0].stores.size() <= kMostPreambleResults &&
         std::ranges::all_of(reductions, is_short) && std::ranges::all_of(nest.phases[0].stores, is_plain_let);
}

bool reads_results_of(const Program& program, const Nest& writer, const std::vector<Expr>& roots) {
  return ir::any_node(roots, [&](const Expr& expr) { return is_read(expr) && writes(program, writer, expr->id); });
}

// Other blocks may store their results before a block has started.
bool can_precede(const Program& program, const Nest& first, const Nest& product) {
  return multiplies_tiles(program, product) && reads_results_of(program, first, expressions_of(product)) &&
         !reads_results_of(program, first, row_reductions(program, product)) &&
         !reads_results_of(program, product, expressions_of(first));
}

Nest with_preamble(Program& program, Nest first, Nest product) {
  std::map<int, int> copies;  // By owner.
  const auto shared = [&](int id) {
    const ir::Tensor whole = program.tensor(program.owner(id));
    const auto [copy, is_new] = copies.emplace(program.owner(id), 0);
    if (is_new) copy->second = program.add_temporary(whole.name, whole.type, whole.shape, Place::Shared);
    const ir::Tensor seen = program.tensor(id);
    return program.view(copy->second, seen.type, seen.shape);
  };
  transform(product, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      return is_read(expr) && writes(program, first, expr->id) ? program.read(shared(expr->id), expr->operands) : expr;
    });
  });
  for (Store& store : first.phases[0].stores) store.tensor = shared(store.tensor);
  product.phases.insert(product.phases.begin(), {.spread = first.rows, .stores = first.phases[0].stores});
  return product;
}

}  // namespace

bool fold_preambles(Program& program, std::vector<Step>& steps) {
  const size_t count = steps.size();
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    const Nest* product = std::get_if<Nest>(&steps[i + 1]);
    if (!product || !std::holds_alternative<Nest>(steps[i])) continue;
    Nest first = std::get<Nest>(steps[i]);
    if (!is_one_plain_phase(first) || !can_precede(program, first, *product)) continue;
    unify_reductions(first);
    const auto shares_results = [&](const Step& other) {
      if (&other == &steps[i] || &other == &steps[i + 1]) return false;
      const auto is_result = [&](const Expr& access) { return writes(program, first, access->id); };
      return std::ranges::any_of(accesses_of(program, as_nest(other)), is_result);
    };
    if (!is_short_work(program, first) || std::ranges::any_of(steps, shares_results)) continue;
    steps[i + 1] = with_preamble(program, std::move(first), *product);
    steps.erase(steps.begin() + static_cast<ptrdiff_t>(i));
  }
  return steps.size() < count;
}

std::optional<std::pair<Nest, Nest>> split_preamble(const Program& program, const Nest& nest) {
  if (nest.phases.size() != 2 || nest.rows.size() < 2) return std::nullopt;
  const Phase& first = nest.phases[0];
  const auto is_own = [&](const Store& store) {
    return program.is_shared(store.tensor) && loops_used(store.value, nest.rows).empty();
  };
  Nest product{nest.rows, {nest.phases[1]}};
  if (!std::ranges::all_of(first.stores, is_own) || !multiplies_tiles(program, product)) return std::nullopt;
  return std::pair(Nest{first.spread, {{.stores = first.stores}}}, std::move(product));
}

}  // namespace tilewright::planning
