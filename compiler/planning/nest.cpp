#include "compiler/planning/nest.h"

#include <algorithm>
#include <utility>

namespace tilewright::planning {

Store store_of(const ir::Statement& statement) { return {statement.target, statement.indices, statement.value}; }

Nest nest_of(const ir::Statement& definition) { return {definition.loops, {{.stores = {store_of(definition)}}}}; }

void transform(Phase& phase, const ir::Rewriter& change) {
  for (ir::Loop& loop : phase.spread) loop.extent = change(loop.extent);
  for (ir::Loop& loop : phase.serial) loop.extent = change(loop.extent);
  for (Store& store : phase.stores) {
    for (ir::Expr& index : store.indices) index = change(index);
    store.value = change(store.value);
    store.guard = change(store.guard);
  }
  if (phase.carried) phase.carried = change(phase.carried);
}

void transform(Nest& nest, const ir::Rewriter& change) {
  for (Phase& phase : nest.phases) transform(phase, change);
}

std::vector<ir::Expr> expressions_of(const Phase& phase) {
  std::vector<ir::Expr> expressions;
  Phase copy = phase;
  transform(copy, [&](const ir::Expr& expr) { return expressions.emplace_back(expr); });
  return expressions;
}

std::vector<ir::Expr> expressions_of(const Nest& nest) {
  std::vector<ir::Expr> expressions;
  for (const Phase& phase : nest.phases) expressions = joined(std::move(expressions), expressions_of(phase));
  return expressions;
}

std::vector<ir::Expr> nodes_of(const Nest& nest, const ir::Predicate& matches) {
  std::vector<ir::Expr> nodes;
  ir::ExprSet seen;
  ir::for_each_node(expressions_of(nest), [&](const ir::Expr& expr) {
    if (matches(expr) && seen.insert(expr).second) nodes.push_back(expr);
  });
  return nodes;
}

std::vector<ir::Expr> accesses_of(const Program& program, const Nest& nest) {
  std::vector<ir::Expr> accesses = nodes_of(nest, [](const ir::Expr& expr) { return expr->op == ir::Op::Read; });
  for (const Phase& phase : nest.phases) {
    for (const Store& store : phase.stores) accesses.push_back(program.read(store.tensor, store.indices));
  }
  return accesses;
}

bool writes(const Program& program, const Nest& nest, int tensor) {
  return std::ranges::any_of(nest.phases, [&](const Phase& phase) {
    return std::ranges::any_of(
        phase.stores, [&](const Store& store) { return program.owner(store.tensor) == program.owner(tensor); });
  });
}

bool is_loop_of(const std::vector<ir::Loop>& loops, int index) {
  return std::ranges::any_of(loops, [&](const ir::Loop& loop) { return loop.index == index; });
}

bool is_row_reduction(const Program& program, const Nest& nest, const ir::Expr& expr) {
  if (!ir::is_reduction(expr->op)) return false;
  if (!std::ranges::all_of(expr->free_indices, [&](int index) { return is_loop_of(nest.rows, index); })) return false;
  const bool has_serial = std::ranges::any_of(nest.phases, [](const Phase& phase) { return !phase.serial.empty(); });
  // This is asked of every reduction in a nest, so the walk is spared where it can find nothing.
  if (!has_serial && !program.has_shared_tensors()) return true;
  return !ir::any_node(expr, [&](const ir::Expr& node) {
    return node->op == ir::Op::Read && (program.is_shared(node->id) || (has_serial && writes(program, nest, node->id)));
  });
}

std::vector<ir::Expr> row_reductions(const Program& program, const Nest& nest) {
  return nodes_of(nest, [&](const ir::Expr& expr) { return is_row_reduction(program, nest, expr); });
}

}  // namespace tilewright::planning
