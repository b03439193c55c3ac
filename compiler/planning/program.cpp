#include "compiler/planning/program.h"

#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"

namespace tilewright::planning {

Program::Program(const Problem& problem, bool dense)
    : sizes(problem.sizes),
      target(problem.target),
      allow_atomics(problem.allow_atomics),
      dense(dense),
      approximations(approximations_throughout(problem.op)),
      source_(&problem.op),
      index_count_(static_cast<int>(problem.op.index_names.size())) {
  ir::ExprSet limited;
  for (const ir::Expr& extent : ir::limited_extents(problem.op)) limited.insert(with_fixed_sizes(extent));
  limited_ = std::make_shared<const ir::ExprSet>(std::move(limited));
  for (ir::Tensor tensor : problem.op.tensors) {
    for (ir::Expr& extent : tensor.shape) extent = with_fixed_sizes(extent);
    const Place place = tensor.role == ir::Role::Let ? Place::Workspace : Place::Parameter;
    add_tensor(std::move(tensor), {place, tensor_count()});
  }
}

ir::Expr Program::with_fixed_sizes(const ir::Expr& root) const {
  return ir::rewrite(root, [&](const ir::Expr& expr) {
    return expr->op == ir::Op::Size && sizes[expr->id].is_fixed() ? ir::integer(sizes[expr->id].min) : folded(expr);
  });
}

SizePoint Program::largest_sizes() const {
  SizePoint point;
  for (const SizeRange& range : sizes) point.push_back(range.max);
  return point;
}

std::set<int> Program::owners_read(const ir::Statement& statement) const {
  std::set<int> owners;
  for_each_node(statement, [&](const ir::Expr& expr) {
    if (expr->op == ir::Op::Read) owners.insert(owner(expr->id));
  });
  return owners;
}

int Program::add_tensor(ir::Tensor tensor, Storage storage) {
  tensors_.push_back(std::move(tensor));
  storage_.push_back(storage);
  has_shared_tensors_ = has_shared_tensors_ || storage.place == Place::Shared;
  return tensor_count() - 1;
}

int Program::add_temporary(const std::string& name, ElementType type, std::vector<ir::Expr> shape, Place place,
                           int row_multiple) {
  return add_tensor({name, ir::Role::Let, type, std::move(shape)}, {place, tensor_count(), row_multiple});
}

int Program::view(int of, ElementType type, const std::vector<ir::Expr>& shape) {
  const int wanted = owner(of);
  for (int id = wanted; id < tensor_count(); ++id) {
    if (owner(id) == wanted && tensor(id).type == type && same_values(tensor(id).shape, shape)) return id;
  }
  return add_tensor({tensor(of).name, tensor(of).role, type, shape}, storage(of));
}

void Program::freeze() {
  tensors_.freeze();
  storage_.freeze();
}

ir::Loop Program::add_loop(ir::Expr extent) { return {index_count_++, std::move(extent)}; }

std::vector<ir::Loop> Program::loops_over(const std::vector<ir::Expr>& shape) {
  std::vector<ir::Loop> loops;
  loops.reserve(shape.size());
  for (const ir::Expr& extent : shape) loops.push_back(add_loop(extent));
  return loops;
}

ir::Expr Program::read(int id, std::vector<ir::Expr> indices) const {
  return ir::read(id, tensor(id).type, std::move(indices));
}

ir::Expr Program::redirect(const ir::Expr& root, int from, int to) const {
  return ir::rewrite(root,
                     [&](const ir::Expr& expr) { return is_read_of(expr, from) ? read(to, expr->operands) : expr; });
}

ir::Statement Program::define(int id, const std::vector<ir::Loop>& loops, const ir::Expr& value) const {
  return {ir::Statement::Kind::Define, id, loops, indices_of(loops), ir::cast(ir::value_type(tensor(id).type), value)};
}

}  // namespace tilewright::planning
