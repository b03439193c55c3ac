#include "compiler/planning/wanted_sums.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr size_t kMostMasks = 8;
// In the masks of a tensor, this index and those after it stand for its axes.
constexpr int kFirstAxis = 1 << 30;

template <typename Map, typename Key>
void keep_common(Map& known, const Key& key, const Masks& masks) {
  std::erase_if(known.try_emplace(key, masks).first->second, [&](const Expr& mask) { return !contains(masks, mask); });
}

Masks with(Masks masks, const Expr& condition) {
  const auto is_data = [](const Expr& expr) { return expr->op == Op::Read || expr->op == Op::Scalar; };
  if (has_reduction(condition) || node_count(condition) > 8 * kMostMasks) return masks;
  for (const Expr& mask : masks_of(condition)) {
    if (ir::any_node(mask, is_data) && masks.size() < kMostMasks && !contains(masks, mask)) masks.push_back(mask);
  }
  return masks;
}

Masks on_axes(const Masks& masks, const Expr& read) {
  std::map<int, Expr> axes;
  for (int axis = 0; axis < std::ssize(read->operands); ++axis) {
    if (read->operands[axis]->op == Op::Index) axes.emplace(read->operands[axis]->id, ir::index(kFirstAxis + axis));
  }
  Masks kept;
  for (const Expr& mask : masks) {
    if (std::ranges::all_of(mask->free_indices, [&](int index) { return axes.contains(index); }))
      kept.push_back(ir::substitute(mask, axes));
  }
  return kept;
}

}  // namespace

std::vector<std::map<int, Masks>> wanted_sums(Program& program, ir::Statements& statements, const Totals& totals) {
  std::vector<std::map<int, Masks>> sums(statements.size());
  std::map<int, Masks> tensors;  // By owner.
  std::set<int> written;         // From the statement in hand on.
  for (size_t i = statements.size(); i-- > 0;) {
    ir::Statement& statement = statements[i];
    const int target = statement.target;
    written.insert(program.owner(target));
    const auto writes_it = [&](const ir::Statement& other) { return program.owner(other.target) == target; };
    Masks whole;
    if (statement.kind == ir::Statement::Kind::Define && program.tensor(target).role == ir::Role::Let &&
        !tensors[target].empty() && !totals.contains(target) && std::ranges::count_if(statements, writes_it) == 1) {
      std::map<int, Expr> loops;
      for (int axis = 0; axis < std::ssize(statement.indices); ++axis)
        loops[kFirstAxis + axis] = statement.indices[axis];
      const auto is_later = [&](const Expr& expr) {
        return expr->op == Op::Read && written.contains(program.owner(expr->id));
      };
      for (const Expr& mask : tensors[target]) {
        if (!ir::any_node(mask, is_later)) whole.push_back(ir::substitute(mask, loops));
      }
    }
    if (!whole.empty()) {
      const ir::Tensor tensor = program.tensor(target);
      statement.target = program.add_temporary(tensor.name, tensor.type, tensor.shape);
      const auto redirect = [&](const Expr& root) { return program.redirect(root, target, statement.target); };
      for (size_t later = i + 1; later < statements.size(); ++later) {
        transform(statements[later], redirect);
        for (auto& [index, masks] : sums[later]) std::ranges::transform(masks, masks.begin(), redirect);
      }
    }

    std::unordered_map<const ir::Node*, Masks> uses = {{statement.value.get(), whole}};
    for (const Expr& root : joined(statement.indices, extents_of(statement.loops))) uses[root.get()] = {};
    std::vector<Expr> nodes;
    for_each_node(statement, [&](const Expr& node) { nodes.push_back(node); });
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      const Expr& expr = *node;
      const Masks masks = uses[expr.get()];
      if (expr->op == Op::Sum) keep_common(sums[i], expr->id, masks);
      if (expr->op == Op::Read)
        keep_common(tensors, program.owner(expr->id),
                    program.owner(expr->id) == expr->id ? on_axes(masks, expr) : Masks());
      for (size_t operand = 0; operand < expr->operands.size(); ++operand) {
        const Expr& condition = expr->operands[0];
        const bool is_branch = expr->op == Op::Where && operand > 0;
        keep_common(uses, expr->operands[operand].get(),
                    is_branch ? with(masks, operand == 1 ? condition : negated(condition)) : masks);
      }
    }
  }
  return sums;
}

}  // namespace tilewright::planning
