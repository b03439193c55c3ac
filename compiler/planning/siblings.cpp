#include "compiler/planning/siblings.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

void add_factors(const Expr& expr, std::vector<Expr>& factors) {
  if (expr->op != ir::Op::Mul) return factors.push_back(expr);
  for (const Expr& operand : expr->operands) add_factors(operand, factors);
}

// At every size, since what the two have in common cancels.
bool has_no_more_rows(const Program& program, const Nest& guest, const Nest& host) {
  std::vector<Expr> fewer;
  std::vector<Expr> more;
  add_factors(product(extents_of(guest.rows)), fewer);
  add_factors(product(extents_of(host.rows)), more);
  if (!std::ranges::all_of(joined(fewer, more), ir::is_length)) return false;
  Bounds bounds(program);
  double most = 1;
  for (const Expr& factor : fewer) {
    const auto same = std::ranges::find_if(more, [&](const Expr& other) { return ir::equal(other, factor); });
    if (same == more.end()) most *= static_cast<double>(bounds.most(factor));
    if (same != more.end()) more.erase(same);
  }
  return most <= static_cast<double>(bounds.of(product(more)).min);
}

bool reduces_its_rows(const Program& program, const Nest& nest) {
  const std::vector<Expr> reductions = row_reductions(program, nest);
  const auto is_special = [&](const Expr& reduction) {
    return ir::is_ranked(reduction->op) || !ir::is_size_expr(reduction->extent()) ||
           is_product(program, reduction, nest.rows);
  };
  const auto is_shared = [&](const Expr& access) { return program.is_shared(access->id); };
  return !reductions.empty() && std::ranges::none_of(reductions, is_special) &&
         std::ranges::none_of(accesses_of(program, nest), is_shared);
}

bool touches_what_is_written(const Program& program, const Nest& user, const Nest& writer) {
  return std::ranges::any_of(accesses_of(program, user),
                             [&](const Expr& access) { return writes(program, writer, access->id); });
}

}  // namespace

std::optional<Nest> with_sibling(const Program& program, Nest host, Nest guest) {
  if (guest.phases.size() != 1 || !guest.phases[0].spread.empty() || !reduces_its_rows(program, host) ||
      !reduces_its_rows(program, guest) || !has_no_more_rows(program, guest, host) ||
      touches_what_is_written(program, host, guest) || touches_what_is_written(program, guest, host)) {
    return std::nullopt;
  }
  const Expr row = flatten(indices_of(host.rows), extents_of(host.rows));
  const std::vector<Expr> positions = unflatten(row, extents_of(guest.rows));
  std::map<int, Expr> renamed;
  for (size_t i = 0; i < positions.size(); ++i) renamed[guest.rows[i].index] = positions[i];
  transform(guest, [&](const Expr& root) { return ir::substitute(root, renamed); });
  for (Store& store : guest.phases[0].stores)
    store.guard = both(store.guard, less(row, product(extents_of(guest.rows))));
  host.phases.insert(host.phases.begin(), guest.phases[0]);
  return host;
}

}  // namespace tilewright::planning
