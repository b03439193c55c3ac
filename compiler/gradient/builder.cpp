#include "compiler/gradient/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/gradient/masked.h"
#include "compiler/ir/narrow_floats.h"
#include "compiler/ir/signature.h"

namespace tilewright::gradient {
namespace {

// The same for two values that differ only in the names of their indices.
ir::Expr key_of(ir::Expr value, const Context& loops) {
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop)
    value = ir::reduce(ir::Op::Sum, loop->index, loop->extent, value);
  const ir::Expr renamed = ir::rewrite(value, [](const ir::Expr& expr) {
    if (!ir::is_reduction(expr->op)) return expr;
    ir::Node node = *expr;
    node.id = -expr->reduction_depth;
    node.operands[1] = ir::substitute(expr->term(), {{expr->id, ir::index(node.id)}});
    return ir::make(std::move(node));
  });
  // The loops must not be mistaken for sums.
  return ir::read(static_cast<int>(loops.size()), renamed->type, {renamed});
}

}  // namespace

int Builder::add_let(const std::string& name, ElementType type, std::vector<ir::Expr> shape) {
  std::string unique = name;
  if (std::ranges::count(op.tensors, name, &ir::Tensor::name)) {
    do unique += fmt::format("_{}", op.tensors.size());
    while (std::ranges::count(op.tensors, unique, &ir::Tensor::name));
  }
  return op.add_tensor({unique, ir::Role::Let, type, std::move(shape)});
}

Context Builder::loops_over(const std::vector<ir::Expr>& shape) {
  Context loops;
  for (const ir::Expr& extent : shape) loops.push_back({op.add_index(fmt::format("p{}", loops.size())), extent});
  return loops;
}

void Builder::define(int target, const Context& loops, ir::Expr value) {
  append({ir::Statement::Kind::Define, target, loops, ir::indices_of(loops), std::move(value)});
}

void Builder::append(ir::Statement statement) {
  const int target = statement.target;
  const auto may_change = [&](const ir::Expr& expr) {
    return expr->op == ir::Op::Read && op.tensors[expr->id].role == ir::Role::InOut;
  };
  if (definitions_.contains(target) || op.tensors[target].role == ir::Role::InOut) lets_.clear();
  const bool keeps_value = !definitions_.contains(target) && op.tensors[target].role == ir::Role::Let &&
                           statement.kind == ir::Statement::Kind::Define && !ir::any_node(statement.value, may_change);
  definitions_[target] = keeps_value ? std::optional(op.statements.size()) : std::nullopt;
  if (keeps_value && !ir::is_short_float(op.tensors[target].type))
    lets_.emplace(key_of(statement.value, statement.loops), target);
  op.statements.push_back(std::move(statement));
}

ir::Expr Builder::read(int tensor, std::vector<ir::Expr> indices) const {
  return ir::read(tensor, op.tensors[tensor].type, std::move(indices));
}

ir::Expr Builder::name_value(const std::string& name, const ir::Expr& value, const Context& context) {
  // A loop may have a negative extent and be empty, but a dimension may not.
  const auto can_be_dimension = [&](const ir::Expr& extent) {
    const auto is_same = [&](const ir::Expr& dimension) { return ir::equal(dimension, extent); };
    const auto has_it = [&](const ir::Tensor& tensor) { return std::ranges::any_of(tensor.shape, is_same); };
    return ir::is_size_expr(extent) && (!ir::may_be_negative(extent) || std::ranges::any_of(op.tensors, has_it));
  };
  Context loops;
  std::vector<ir::Expr> shape;
  for (const ir::Loop& loop : context) {
    if (!ir::uses_index(value, loop.index)) continue;
    if (loops.size() == plan::kMaxRank || !can_be_dimension(loop.extent)) return value;
    loops.push_back(loop);
    shape.push_back(loop.extent);
  }
  if (const auto known = lets_.find(key_of(value, loops)); known != lets_.end())
    return read(known->second, ir::indices_of(loops));
  const int let = add_let(name, value->type, std::move(shape));
  define(let, loops, value);
  return read(let, ir::indices_of(loops));
}

const ir::Statement* Builder::definition_of(int tensor) const {
  const auto found = definitions_.find(tensor);
  return found != definitions_.end() && found->second ? &op.statements[*found->second] : nullptr;
}

bool Builder::is_parameter_read(const ir::Expr& expr) const {
  return expr->op == ir::Op::Read && op.tensors[expr->id].role != ir::Role::Let;
}

bool Builder::reads_sum(const ir::Expr& expr) const {
  const ir::Statement* definition = expr->op == ir::Op::Read ? definition_of(expr->id) : nullptr;
  return definition && (definition->value->op == ir::Op::Sum || reads_sum(definition->value));
}

std::vector<ir::Expr> Builder::range_conditions(const ir::Expr& read, const Context& context) const {
  std::vector<ir::Expr> conditions;
  for (size_t axis = 0; axis < read->operands.size(); ++axis) {
    const ir::Expr& position = read->operands[axis];
    const ir::Expr& extent = op.tensors[read->id].shape[axis];
    const auto spans = [&](const ir::Loop& loop) {
      return is_index(position, loop.index) && ir::equal(loop.extent, extent);
    };
    if (ir::may_be_negative(position)) conditions.push_back(less(ir::integer(-1), position));
    if (std::ranges::none_of(context, spans)) conditions.push_back(less(position, extent));
  }
  return conditions;
}

ir::Expr Builder::pointwise_value(const ir::Expr& expr, const Context& context) const {
  const ir::Statement* definition = expr->op == ir::Op::Read ? definition_of(expr->id) : nullptr;
  if (!definition || has_reduction(definition->value) || op.tensors[expr->id].type != expr->type) return nullptr;
  return only_if_all(range_conditions(expr, context), at_indices(definition->value, definition->loops, expr->operands));
}

std::optional<double> literal_of(const ir::Expr& expr) {
  if (expr->op == ir::Op::Real) return expr->real;
  const auto inner = expr->op == ir::Op::Neg ? literal_of(expr->operands[0]) : std::nullopt;
  return inner ? std::optional(-*inner) : std::nullopt;
}

ir::Expr at_indices(const ir::Expr& expr, const Context& loops, const std::vector<ir::Expr>& indices) {
  std::map<int, ir::Expr> positions;
  for (size_t axis = 0; axis < loops.size(); ++axis) positions[loops[axis].index] = indices[axis];
  return ir::substitute(expr, positions);
}

}  // namespace tilewright::gradient
