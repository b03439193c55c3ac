#include "compiler/language/statements.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/language/calls.h"
#include "compiler/language/expressions.h"
#include "compiler/language/parameters.h"

namespace tilewright::language {
namespace {

// The most nodes in a `let` that is written out wherever it is used.
constexpr int kMaxConstantNodes = 32;

bool is_constant_within(const ir::Expr& expr, int& nodes_left) {
  if (--nodes_left < 0 || expr->op == ir::Op::Read || ir::is_reduction(expr->op)) return false;
  return std::ranges::all_of(expr->operands,
                             [&](const ir::Expr& part) { return is_constant_within(part, nodes_left); });
}

void check_let(Scope& scope, const ast::Statement& statement) {
  const ast::Word name = statement.target.word;
  std::vector<ir::Loop> loops = open_ranges(scope, statement.ranges);
  ir::Tensor tensor{std::string(name.text), ir::Role::Let};
  for (size_t axis = 0; axis < loops.size(); ++axis) {
    check_dimension(scope, statement.ranges[axis].bound, loops[axis].extent, axis);
    tensor.shape.push_back(loops[axis].extent);
  }
  const Value value = check_expression(scope, statement.value);
  scope.close_indices(loops.size());

  // `let half = n / 2` can then be a dimension, and `let eps = 1e-5` takes the type of each use.
  const bool is_bare = statement.target.kind == ast::Expr::Kind::Name;
  if (is_bare && !scope.find_tensor(name.text) && is_small_constant(value.expr)) {
    return scope.declare_value(name, value, "a constant");
  }
  ir::Expr settled = settle(scope, value);
  tensor.type = settled->type;
  const int id = scope.declare_tensor(name, tensor);
  if (is_bare) scope.declare_value(name, {ir::read(id, tensor.type, {})}, "a `let`");
  define(scope, id, std::move(loops), std::move(settled));
}

int check_target(const Scope& scope, const ast::Expr& target) {
  const int id = writable_tensor(scope, target.word);
  check_rank(scope, target, id);
  return id;
}

ir::Expr stored_value(const Scope& scope, const ast::Statement& statement, int target, const Value& value) {
  const ir::Tensor& tensor = scope.op.tensors[target];
  if (statement.accumulates && tensor.type == ElementType::Bool) {
    scope.fail(statement.target.span, fmt::format("`{}` holds booleans, which cannot be added", tensor.name),
               "write `t[i] = t[i] or e`");
  }
  const bool loses = tensor.type == ElementType::Bool ? value.type() != tensor.type
                                                      : is_integer(tensor.type) && is_float(value.type());
  if (loses) {
    const bool could_be_float = tensor.role == ir::Role::Let && is_integer(tensor.type);
    scope.fail(statement.value.span,
               fmt::format("`{}` holds {}, but this is {}", tensor.name, name_of(tensor.type),
                           is_float(value.type()) ? "a float" : "an integer"),
               fmt::format("convert it with `{}(...)`{}", name_of(tensor.type),
                           could_be_float ? ", or start the `let` from a float such as 0.0" : ""));
  }
  // By way of f32, a wider value would be rounded twice. Integers that f32 rounds are beyond f16.
  const bool is_wider = value.type() == ElementType::F64
                            ? (is_half(tensor.type) || is_narrow_float(tensor.type)) && !value.adaptable
                            : value.type() == ElementType::I64 && tensor.type == ElementType::BF16;
  const bool is_held =
      statement.accumulates || (statement.kind == ast::Statement::Kind::For && ir::reads_tensor(value.expr, target));
  return is_wider && !is_held ? ir::cast(tensor.type, value.expr) : convert(value, ir::value_type(tensor.type));
}

void check_plain(Scope& scope, const ast::Statement& statement) {
  const int target = check_target(scope, statement.target);
  const ir::Tensor tensor = scope.op.tensors[target];
  std::vector<ir::Loop> loops;
  for (const ast::Expr& index : statement.target.operands) {
    if (index.kind != ast::Expr::Kind::Name) {
      scope.fail(index.span, "without `for`, each index on the left must be a new name",
                 "to write chosen elements, use a loop: `for i < n: y[g[i]] += x[i]`");
    }
    loops.push_back({scope.open_index(index.word), tensor.shape[loops.size()]});
  }
  const Value value = check_expression(scope, statement.value);
  scope.close_indices(loops.size());
  store_everywhere(scope, statement, target, std::move(loops), value);
}

void check_for(Scope& scope, const ast::Statement& statement) {
  ir::Statement result;
  result.kind = statement.accumulates ? ir::Statement::Kind::Accumulate : ir::Statement::Kind::Assign;
  result.target = check_target(scope, statement.target);
  scope.unwritten_outputs.erase(result.target);
  result.loops = open_ranges(scope, statement.ranges);
  for (size_t i = 0; i < result.loops.size(); ++i) {
    if (!ir::reads_tensor(result.loops[i].extent, result.target)) continue;
    scope.fail(statement.ranges[i].bound.span,
               fmt::format("this bound reads `{}`, which the loop changes", statement.target.word.text),
               "copy the bound into a `let` first");
  }
  for (const ast::Expr& index : statement.target.operands) {
    result.indices.push_back(check_integer(scope, index, "an index"));
  }
  result.value = stored_value(scope, statement, result.target, check_expression(scope, statement.value));
  scope.close_indices(result.loops.size());
  scope.op.statements.push_back(std::move(result));
}

}  // namespace

bool is_small_constant(const ir::Expr& expr) {
  int nodes_left = kMaxConstantNodes;
  return is_constant_within(expr, nodes_left);
}

int writable_tensor(const Scope& scope, ast::Word name) {
  const int id = scope.tensor_named(name);
  const ir::Role role = scope.op.tensors[id].role;
  if (role == ir::Role::Input || role == ir::Role::Const) {
    scope.fail(name.span, fmt::format("`{}` is an input, so it cannot be written", name.text),
               "declare it `inout`, or write to an output");
  }
  return id;
}

void define(Scope& scope, int target, std::vector<ir::Loop> loops, ir::Expr value) {
  std::vector<ir::Expr> indices = ir::indices_of(loops);
  scope.op.statements.push_back(
      {ir::Statement::Kind::Define, target, std::move(loops), std::move(indices), std::move(value)});
}

void store_everywhere(Scope& scope, const ast::Statement& statement, int target, std::vector<ir::Loop> loops,
                      const Value& value) {
  ir::Expr stored = stored_value(scope, statement, target, value);
  const bool held_zeros = scope.unwritten_outputs.erase(target) > 0;
  if (statement.accumulates && !held_zeros) {
    stored = ir::binary(ir::Op::Add, ir::read(target, scope.op.tensors[target].type, ir::indices_of(loops)), stored);
  }
  define(scope, target, std::move(loops), std::move(stored));
}

void check_statement(Scope& scope, const ast::Statement& statement) {
  if (is_call_of_operator(scope, statement)) return check_call(scope, statement);
  switch (statement.kind) {
    case ast::Statement::Kind::Let: return check_let(scope, statement);
    case ast::Statement::Kind::Plain: return check_plain(scope, statement);
    default: return check_for(scope, statement);
  }
}

}  // namespace tilewright::language
