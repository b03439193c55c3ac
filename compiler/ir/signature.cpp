#include "compiler/ir/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/conditions.h"
#include "compiler/ir/integers.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/spelling.h"

namespace tilewright::ir {
namespace {

using plan::Formula;

// A size expression that must lie between two limits.
struct Requirement {
  Expr value;
  int64_t min = 0;
  int64_t max = INT64_MAX;
  std::string message;
};

bool contains(const Expr& root, Op op) {
  return any_node(root, [&](const Expr& expr) { return expr->op == op; });
}

std::vector<Requirement> requirements_of(const Operator& op) {
  std::vector<Requirement> requirements;
  std::set<std::string> messages;
  const auto require = [&](const Expr& value, int64_t min, int64_t max, const std::string& rule) {
    std::string message = fmt::format("{} must {}", to_string(op, value), rule);
    if (messages.insert(message).second) requirements.push_back({value, min, max, std::move(message)});
  };
  const auto limit_extent = [&](const Expr& extent) {
    if (!is_size_expr(extent) || !(contains(extent, Op::Mul) || contains(extent, Op::Add))) return;
    require(extent, INT64_MIN, plan::kMaxExtent,
            fmt::format("be at most {}, the limit for one index", plan::kMaxExtent));
  };

  for (const Tensor& tensor : op.tensors) {
    if (const std::optional<Condition> condition = as_condition(tensor)) {
      requirements.push_back({tensor.shape[0], 0, INT64_MAX,
                              fmt::format("{} must equal {}, {}", to_string(op, condition->left),
                                          to_string(op, condition->right), condition->reason)});
      continue;
    }
    for (const Expr& extent : tensor.shape) {
      if (!may_be_negative(extent)) continue;
      require(extent, 0, INT64_MAX, fmt::format("not be negative: it is a dimension of `{}`", tensor.name));
    }
  }
  for (const Statement& statement : op.statements) {
    for (const Loop& loop : statement.loops) limit_extent(loop.extent);
    for_each_node(statement, [&](const Expr& expr) {
      if (is_reduction(expr->op)) limit_extent(expr->extent());
      if (op.allows_empty_argmax || !is_arg_reduction(expr->op) || is_ranked(expr->op)) return;
      if (!is_size_expr(expr->extent())) return;
      require(expr->extent(), 1, INT64_MAX,
              fmt::format("be at least 1: an {} over nothing has no answer", find_spelling(expr->op)->text));
    });
  }
  return requirements;
}

// By tensor.
std::vector<bool> optional_parameters(const Operator& op) {
  std::vector<bool> optional;
  optional.reserve(op.tensors.size());
  for (const Tensor& tensor : op.tensors) optional.push_back(!is_written(tensor.role));
  for (const Statement& statement : op.statements) {
    for_each_node(statement, [&](const Expr& expr) {
      if (expr->op == Op::Read || expr->op == Op::Scalar) optional[expr->id] = false;
    });
  }
  return optional;
}

plan::Role plan_role(Role role) {
  switch (role) {
    case Role::Input: return plan::Role::Input;
    case Role::Const: return plan::Role::Const;
    case Role::InOut: return plan::Role::InOut;
    case Role::Scalar: return plan::Role::Scalar;
    default: return plan::Role::Output;
  }
}

std::optional<Formula::Kind> formula_kind(Op op) {
  switch (op) {
    case Op::Integer: return Formula::Kind::Constant;
    case Op::Size: return Formula::Kind::Size;
    case Op::Add: return Formula::Kind::Add;
    case Op::Sub:
    case Op::Neg: return Formula::Kind::Subtract;
    case Op::Mul: return Formula::Kind::Multiply;
    case Op::Div: return Formula::Kind::Divide;
    case Op::Mod: return Formula::Kind::Modulo;
    case Op::Min: return Formula::Kind::Min;
    case Op::Max: return Formula::Kind::Max;
    default: return std::nullopt;
  }
}

std::string describe_sizes(const Operator& op, std::span<const int64_t> sizes) {
  std::string text;
  for (size_t i = 0; i < sizes.size(); ++i) text += fmt::format("{}{}={}", i ? "," : " at ", op.sizes.at(i), sizes[i]);
  return text;
}

}  // namespace

int parameter_count(const Operator& op) {
  return static_cast<int>(std::ranges::count_if(op.tensors, [](const Tensor& t) { return t.role != Role::Let; }));
}

bool is_read(const Operator& op, int tensor) {
  const auto is_use = [&](const Expr& expr) {
    return (expr->op == Op::Read || expr->op == Op::Scalar) && expr->id == tensor;
  };
  return std::ranges::any_of(op.statements,
                             [&](const Statement& statement) { return any_node(statement.expressions(), is_use); });
}

plan::Signature signature_of(const Operator& op) {
  plan::Signature signature{op.name, op.sizes};
  const std::vector<bool> optional = optional_parameters(op);
  for (int id = 0, count = parameter_count(op); id < count; ++id) {
    const Tensor& tensor = op.tensors[id];
    plan::Parameter parameter{tensor.name, plan_role(tensor.role), tensor.type};
    for (const Expr& extent : tensor.shape) parameter.shape.push_back(to_formula(extent));
    parameter.optional = optional[id];
    signature.parameters.push_back(std::move(parameter));
  }
  for (const auto& [value, min, max, message] : requirements_of(op)) {
    Formula holds = max == INT64_MAX
                        ? Formula::binary(Formula::Kind::Less, Formula::constant(min - 1), to_formula(value))
                        : Formula::binary(Formula::Kind::Less, to_formula(value), Formula::constant(max + 1));
    signature.requirements.push_back({std::move(holds), message});
  }
  return signature;
}

std::vector<Expr> limited_extents(const Operator& op) {
  std::vector<Expr> extents;
  const std::vector<bool> optional = optional_parameters(op);
  for (int id = 0, count = parameter_count(op); id < count; ++id) {
    const Tensor& tensor = op.tensors[id];
    if (tensor.shape.empty() || optional[id]) continue;
    // The runtime counts the last axis of a 4-bit tensor in bytes.
    extents.insert(extents.end(), tensor.shape.begin(), tensor.shape.end() - (is_packed(tensor.type) ? 1 : 0));
  }
  for (const Requirement& requirement : requirements_of(op)) {
    if (requirement.max == plan::kMaxExtent) extents.push_back(requirement.value);
  }
  return extents;
}

bool is_size_expr(const Expr& expr) {
  return !any_node(expr, [](const Expr& part) { return part->type != ElementType::I64 || !formula_kind(part->op); });
}

bool may_be_negative(const Expr& expr) {
  switch (expr->op) {
    case Op::Integer: return expr->integer < 0;
    case Op::Size:
    case Op::Index: return false;
    case Op::Add:
    case Op::Mul:
    case Op::Div:
    case Op::Min: return std::ranges::any_of(expr->operands, may_be_negative);
    case Op::Max: return std::ranges::all_of(expr->operands, may_be_negative);
    case Op::Mod: return may_be_negative(expr->operands[1]);
    default: return true;
  }
}

Formula to_formula(const Expr& expr) {
  const std::optional<Formula::Kind> kind = formula_kind(expr->op);
  if (!kind) throw InternalError("a formula was asked of an expression that is not made of sizes");
  if (expr->operands.empty()) return Formula::leaf(*kind, expr->op == Op::Size ? expr->id : expr->integer);
  Formula formula = Formula::leaf(*kind);
  if (expr->op == Op::Neg) formula.operands.push_back(Formula::constant(0));
  for (const Expr& operand : expr->operands) formula.operands.push_back(to_formula(operand));
  return formula;
}

std::optional<int64_t> try_evaluate_size(const Expr& expr, std::span<const int64_t> sizes) {
  if (!formula_kind(expr->op)) throw InternalError("a size was asked of an expression that is not made of sizes");
  if (expr->operands.empty()) return expr->op == Op::Size ? sizes[expr->id] : expr->integer;
  const std::optional<int64_t> a = expr->op == Op::Neg ? 0 : try_evaluate_size(expr->operands.front(), sizes);
  const std::optional<int64_t> b = try_evaluate_size(expr->operands.back(), sizes);
  if (!a || !b) return std::nullopt;
  int64_t result = 0;
  switch (expr->op) {
    case Op::Add: return __builtin_add_overflow(*a, *b, &result) ? std::nullopt : std::optional(result);
    case Op::Mul: return __builtin_mul_overflow(*a, *b, &result) ? std::nullopt : std::optional(result);
    case Op::Sub:
    case Op::Neg: return __builtin_sub_overflow(*a, *b, &result) ? std::nullopt : std::optional(result);
    default: return compute(expr->op, *a, *b);
  }
}

int64_t evaluate_size(const Operator& op, const Expr& expr, std::span<const int64_t> sizes) {
  if (const std::optional<int64_t> value = try_evaluate_size(expr, sizes)) return *value;
  throw UserError(fmt::format("{} overflows the limit of 64 bits{}; use smaller sizes", to_string(op, expr),
                              describe_sizes(op, sizes)));
}

std::vector<int64_t> shape_at(const Operator& op, int tensor, std::span<const int64_t> sizes) {
  const std::string& name = op.tensors[tensor].name;
  std::vector<int64_t> shape;
  int64_t elements = 1;
  for (const Expr& dimension : op.tensors[tensor].shape) {
    const int64_t extent = shape.emplace_back(evaluate_size(op, dimension, sizes));
    if (extent < 0 || extent > plan::kMaxExtent) {
      throw UserError(fmt::format("the dimension {} of `{}` is {}{}; it must be between 0 and the limit of {}",
                                  to_string(op, dimension), name, extent, describe_sizes(op, sizes), plan::kMaxExtent));
    }
    // The strides of an empty tensor must fit too.
    if (__builtin_mul_overflow(elements, std::max<int64_t>(extent, 1), &elements) || elements > plan::kMaxElements) {
      throw UserError(fmt::format("`{}` has more elements than the limit of 2^48{}; use smaller sizes", name,
                                  describe_sizes(op, sizes)));
    }
  }
  return shape;
}

void check_sizes(const Operator& op, std::span<const int64_t> sizes) {
  if (sizes.size() != op.sizes.size()) throw InternalError("an operator was given the wrong number of sizes");
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] >= 0 && sizes[i] <= plan::kMaxExtent) continue;
    throw UserError(fmt::format("the size {} is {}; it must be between 0 and the limit of {}", op.sizes[i], sizes[i],
                                plan::kMaxExtent));
  }
  for (size_t id = 0; id < op.tensors.size(); ++id) {
    if (!as_condition(op.tensors[id])) shape_at(op, static_cast<int>(id), sizes);
  }
  for (const auto& [expr, min, max, message] : requirements_of(op)) {
    const int64_t value = evaluate_size(op, expr, sizes);
    if (value >= min && value <= max) continue;
    throw UserError(fmt::format("`{}` cannot run{}: {}", op.name, describe_sizes(op, sizes), message));
  }
}

}  // namespace tilewright::ir
