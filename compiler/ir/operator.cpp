#include "compiler/ir/operator.h"

namespace tilewright::ir {

std::vector<Expr> indices_of(const std::vector<Loop>& loops) {
  std::vector<Expr> indices;
  indices.reserve(loops.size());
  for (const Loop& loop : loops) indices.push_back(index(loop.index));
  return indices;
}

std::vector<Expr> extents_of(const std::vector<Loop>& loops) {
  std::vector<Expr> extents;
  extents.reserve(loops.size());
  for (const Loop& loop : loops) extents.push_back(loop.extent);
  return extents;
}

std::vector<Loop> loops_used(const Expr& expr, std::vector<Loop> loops) {
  std::erase_if(loops, [&](const Loop& loop) { return !uses_index(expr, loop.index); });
  return loops;
}

std::vector<Expr> Statement::expressions() const {
  std::vector<Expr> all = extents_of(loops);
  all.insert(all.end(), indices.begin(), indices.end());
  all.push_back(value);
  return all;
}

void transform(Statement& statement, const Rewriter& change) {
  for (Loop& loop : statement.loops) loop.extent = change(loop.extent);
  for (Expr& index : statement.indices) index = change(index);
  statement.value = change(statement.value);
}

void for_each_node(const Statement& statement, const Visitor& visit) { for_each_node(statement.expressions(), visit); }

bool reads_tensor(const Statement& statement, int tensor) {
  return any_node(statement.expressions(), [&](const Expr& expr) { return is_read_of(expr, tensor); });
}

std::vector<Expr> reads_of(const Statement& statement, int tensor) {
  std::vector<Expr> reads;
  for_each_node(statement, [&](const Expr& expr) {
    if (is_read_of(expr, tensor)) add_distinct(reads, expr);
  });
  return reads;
}

}  // namespace tilewright::ir
