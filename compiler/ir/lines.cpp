#include "compiler/ir/lines.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/walk.h"

namespace tilewright::ir {

Expr on_line(const Expr& root, int line) {
  std::unordered_map<const Node*, Expr> rebuilt;
  const Rewriter walk = [&](const Expr& expr) -> Expr {
    if (expr->line > 0 || (expr != root && expr->operands.empty())) return expr;
    if (const auto found = rebuilt.find(expr.get()); found != rebuilt.end()) return found->second;
    Node node = *expr;
    node.line = line;
    for (Expr& operand : node.operands) operand = walk(operand);
    return rebuilt[expr.get()] = std::make_shared<const Node>(std::move(node));
  };
  return walk(root);
}

int line_of(const Expr& root) {
  int last = 0;
  if (root->line == 0) for_each_node(root, [&](const Expr& expr) { last = std::max(last, expr->line); });
  return std::max(last, root->line);
}

}  // namespace tilewright::ir
