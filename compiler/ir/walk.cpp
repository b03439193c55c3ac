#include "compiler/ir/walk.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace tilewright::ir {

bool any_node(std::span<const Expr> roots, const Predicate& matches) {
  // Most walks are short, and would otherwise spend their time allocating.
  std::byte room[2048];
  std::pmr::monotonic_buffer_resource memory(room, sizeof(room));
  std::pmr::unordered_set<const Node*> seen(32, &memory);
  const auto walk = [&](const auto& self, std::span<const Expr> exprs) -> bool {
    return std::ranges::any_of(exprs, [&](const Expr& expr) {
      return seen.insert(expr.get()).second && (self(self, expr->operands) || matches(expr));
    });
  };
  return walk(walk, roots);
}

bool any_node(const Expr& root, const Predicate& matches) { return any_node(std::span(&root, 1), matches); }

void for_each_node(std::span<const Expr> roots, const Visitor& visit) {
  any_node(roots, [&](const Expr& expr) {
    visit(expr);
    return false;
  });
}

void for_each_node(const Expr& root, const Visitor& visit) { for_each_node(std::span(&root, 1), visit); }

bool reads_tensor(const Expr& root, int tensor) {
  return any_node(root, [&](const Expr& expr) { return is_read_of(expr, tensor); });
}

size_t node_count(const Expr& root) {
  size_t count = 0;
  for_each_node(root, [&](const Expr&) { ++count; });
  return count;
}

std::vector<Expr> outermost(const Expr& root, const Predicate& matches) {
  std::vector<Expr> found;
  replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (!matches(expr)) return nullptr;
    add_distinct(found, expr);
    return expr;
  });
  return found;
}

Expr rewrite(const Expr& root, const Rewriter& replace) {
  std::unordered_map<const Node*, Expr> rebuilt;
  for_each_node(root, [&](const Expr& expr) {
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(rebuilt.at(operand.get()));
    rebuilt[expr.get()] = replace(with_operands(expr, std::move(operands)));
  });
  return rebuilt.at(root.get());
}

Expr replace_outermost(const Expr& root, const Rewriter& replace) {
  std::unordered_map<const Node*, Expr> rebuilt;
  const Rewriter walk = [&](const Expr& expr) -> Expr {
    if (const auto found = rebuilt.find(expr.get()); found != rebuilt.end()) return found->second;
    Expr result = replace(expr);
    if (!result) {
      std::vector<Expr> operands;
      operands.reserve(expr->operands.size());
      for (const Expr& operand : expr->operands) operands.push_back(walk(operand));
      result = with_operands(expr, std::move(operands));
    }
    return rebuilt[expr.get()] = result;
  };
  return walk(root);
}

Expr substitute(const Expr& root, const std::map<int, Expr>& replacements) {
  std::unordered_map<const Node*, Expr> rebuilt;
  const Rewriter walk = [&](const Expr& expr) -> Expr {
    if (std::ranges::none_of(expr->free_indices, [&](int id) { return replacements.contains(id); })) return expr;
    if (expr->op == Op::Index) return replacements.at(expr->id);
    if (const auto found = rebuilt.find(expr.get()); found != rebuilt.end()) return found->second;
    std::vector<Expr> operands;
    if (is_reduction(expr->op) && replacements.contains(expr->id)) {
      std::map<int, Expr> unshadowed = replacements;
      unshadowed.erase(expr->id);
      operands = {walk(expr->extent()), substitute(expr->term(), unshadowed)};
      if (is_ranked(expr->op)) operands.push_back(walk(expr->place()));
    } else {
      for (const Expr& operand : expr->operands) operands.push_back(walk(operand));
    }
    return rebuilt[expr.get()] = with_operands(expr, std::move(operands));
  };
  return walk(root);
}

}  // namespace tilewright::ir
