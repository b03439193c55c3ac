#include "compiler/gradient/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"

namespace tilewright::gradient {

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
  op.statements.push_back({ir::Statement::Kind::Define, target, loops, ir::indices_of(loops), std::move(value)});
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
  const int let = add_let(name, value->type, std::move(shape));
  define(let, loops, value);
  return read(let, ir::indices_of(loops));
}

}  // namespace tilewright::gradient
