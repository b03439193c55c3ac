#include "compiler/planning/program.h"

#include <algorithm>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {

Program::Program(const Problem& problem, bool dense)
    : op(problem.op), sizes(problem.sizes), target(problem.target), allow_atomics(problem.allow_atomics), dense(dense) {
  const auto fix_sizes = [&](const ir::Expr& root) {
    return ir::rewrite(root, [&](const ir::Expr& expr) {
      return expr->op == ir::Op::Size && sizes[expr->id].is_fixed() ? ir::integer(sizes[expr->id].min) : folded(expr);
    });
  };
  for (ir::Tensor& tensor : op.tensors) {
    std::ranges::transform(tensor.shape, tensor.shape.begin(), fix_sizes);
    const Place place = tensor.role == ir::Role::Let ? Place::Workspace : Place::Parameter;
    storage.push_back({place, static_cast<int>(storage.size())});
  }
  for (ir::Statement& statement : op.statements) transform(statement, fix_sizes);
}

int Program::add_temporary(const std::string& name, ElementType type, std::vector<ir::Expr> shape, Place place) {
  const int id = op.add_tensor({name, ir::Role::Let, type, std::move(shape)});
  storage.push_back({place, id});
  return id;
}

int Program::view(int of, ElementType type, const std::vector<ir::Expr>& shape) {
  for (size_t id = 0; id < storage.size(); ++id) {
    if (owner(id) == owner(of) && tensor(id).type == type && same_values(tensor(id).shape, shape)) return id;
  }
  const int id = op.add_tensor({tensor(of).name, tensor(of).role, type, shape});
  storage.push_back(storage[of]);
  return id;
}

ir::Loop Program::add_loop(const std::string& name, ir::Expr extent) { return {op.add_index(name), std::move(extent)}; }

std::vector<ir::Loop> Program::loops_over(const std::vector<ir::Expr>& shape) {
  std::vector<ir::Loop> loops;
  loops.reserve(shape.size());
  for (const ir::Expr& extent : shape) loops.push_back(add_loop("i", extent));
  return loops;
}

ir::Expr Program::read(int id, std::vector<ir::Expr> indices) const {
  return ir::read(id, tensor(id).type, std::move(indices));
}

ir::Statement Program::define(int id, const std::vector<ir::Loop>& loops, const ir::Expr& value) const {
  return {ir::Statement::Kind::Define, id, loops, indices_of(loops), ir::cast(ir::value_type(tensor(id).type), value)};
}

std::vector<ir::Expr> extents_of(const std::vector<ir::Loop>& loops) {
  std::vector<ir::Expr> extents;
  extents.reserve(loops.size());
  for (const ir::Loop& loop : loops) extents.push_back(loop.extent);
  return extents;
}

void transform(ir::Statement& statement, const std::function<ir::Expr(const ir::Expr&)>& change) {
  for (ir::Loop& loop : statement.loops) loop.extent = change(loop.extent);
  for (ir::Expr& index : statement.indices) index = change(index);
  statement.value = change(statement.value);
}

void for_each_node(const ir::Statement& statement, const std::function<void(const ir::Expr&)>& visit) {
  for (const ir::Loop& loop : statement.loops) ir::for_each_node(loop.extent, visit);
  for (const ir::Expr& index : statement.indices) ir::for_each_node(index, visit);
  ir::for_each_node(statement.value, visit);
}

std::vector<ir::Expr> reads_of(const ir::Statement& statement, int tensor) {
  std::vector<ir::Expr> reads;
  for_each_node(statement, [&](const ir::Expr& expr) {
    if (expr->op == ir::Op::Read && expr->id == tensor) add_distinct(reads, expr);
  });
  return reads;
}

}  // namespace tilewright::planning
