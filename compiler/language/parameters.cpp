#include "compiler/language/parameters.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "compiler/language/expressions.h"
#include "compiler/language/limits.h"
#include "compiler/language/suggest.h"

namespace tilewright::language {
namespace {

constexpr const char* kDimensionCause = "a dimension must be made of integers and sizes";
constexpr const char* kDimensionCure = "write a size name, an integer, or arithmetic on them, such as `n - w + 1`";

void bind_types(Scope& scope, const ast::Operator& definition, const TypeBindings& types) {
  std::vector<std::string> names;
  for (const ast::TypeParameter& parameter : definition.type_parameters) {
    const ast::Word name = parameter.name;
    if (names.size() == kMaxTypeParameters) {
      scope.fail(name.span, fmt::format("there are more type parameters than the limit of {}", kMaxTypeParameters),
                 "remove some");
    }
    if (std::ranges::count(names, name.text) || is_released_type(name.text)) {
      scope.fail(name.span,
                 fmt::format("`{}` is already {}", name.text, scope.find_type(name.text) ? "a type" : "a constant"),
                 "give the type parameter its own name");
    }
    TypeBindings::mapped_type value;
    if (parameter.is_constant()) {
      value = check_integer(scope, parameter.fallback, "a constant")->integer;
    } else {
      value = scope.type_named(parameter.fallback.word);
    }
    if (const auto bound = types.find(names.emplace_back(name.text)); bound != types.end()) {
      if (bound->second.index() != value.index()) {
        throw UserError(fmt::format("--type: `{0}` of `{1}` is {2}; write it like {0}={3}", name.text,
                                    definition.name.text, parameter.is_constant() ? "an integer constant" : "a type",
                                    parameter.is_constant() ? "64" : "f32"));
      }
      value = bound->second;
    }
    if (const auto* constant = std::get_if<int64_t>(&value)) {
      scope.op.constant_arguments.emplace_back(name.text, *constant);
      scope.declare_value(name, {ir::integer(*constant)}, "a constant");
    } else {
      scope.op.type_arguments.emplace_back(name.text, std::get<ElementType>(value));
    }
  }
  for (const auto& [name, type] : types) {
    if (std::ranges::count(names, name)) continue;
    throw UserError(fmt::format("`{}` has no type parameter `{}`; {}", definition.name.text, name,
                                names.empty() ? "it has none, so leave --type out" : choose_from(name, names)));
  }
}

// A size is declared by its first use in a parameter's shape.
void declare_sizes(Scope& scope, const ast::Expr& dimension) {
  if (dimension.kind == ast::Expr::Kind::Subscript || dimension.kind == ast::Expr::Kind::Reduction) {
    scope.fail(dimension.span, kDimensionCause, kDimensionCure);
  }
  for (const ast::Expr& operand : dimension.operands) declare_sizes(scope, operand);
  if (dimension.kind != ast::Expr::Kind::Name || scope.find_value(dimension.word.text)) return;
  if (scope.op.sizes.size() == kMaxSizes) {
    scope.fail(dimension.span, fmt::format("there are more sizes than the limit of {}", kMaxSizes),
               "write the fixed ones as integers");
  }
  scope.declare_value(dimension.word, {ir::size(static_cast<int>(scope.op.sizes.size()))}, "a size");
  scope.op.sizes.emplace_back(dimension.word.text);
}

ir::Role role_of(const Scope& scope, const ast::Parameter& parameter, bool is_output) {
  const std::string_view name = parameter.name.text;
  if (parameter.qualifier && (is_output || !parameter.shape)) {
    scope.fail(parameter.qualifier->span, fmt::format("only an input tensor can be `{}`", parameter.qualifier->text),
               is_output ? "remove the word, or move the tensor among the inputs"
                         : "remove the word, or write `[]` after the type for a tensor of rank 0");
  }
  if (is_output && !parameter.shape) {
    scope.fail(parameter.type.span, fmt::format("the output `{}` must be a tensor", name),
               fmt::format("for a single value, write `{}: {}[]`", name, parameter.type.text));
  }
  if (is_output) return ir::Role::Output;
  if (!parameter.shape) return ir::Role::Scalar;
  if (!parameter.qualifier) return ir::Role::Input;
  return parameter.qualifier->text == "const" ? ir::Role::Const : ir::Role::InOut;
}

void declare_parameter(Scope& scope, const ast::Parameter& parameter, bool is_output) {
  if (scope.op.tensors.size() == kMaxParameters) {
    scope.fail(parameter.name.span, fmt::format("there are more parameters than the limit of {}", kMaxParameters),
               "split the operator, or stack tensors of one shape");
  }
  ir::Tensor tensor{std::string(parameter.name.text), role_of(scope, parameter, is_output),
                    scope.type_named(parameter.type)};
  if (parameter.shape) {
    for (const ast::Expr& dimension : *parameter.shape) {
      declare_sizes(scope, dimension);
      const ir::Expr extent = check_expression(scope, dimension).expr;
      check_dimension(scope, dimension, extent, tensor.shape.size());
      tensor.shape.push_back(extent);
    }
  }
  if (is_packed(tensor.type) && tensor.shape.empty()) {
    scope.fail(parameter.type.span, fmt::format("`{}` needs an axis to be packed along", name_of(tensor.type)),
               "use an 8-bit type, such as `i8`, for a single value");
  }
  const int id = scope.declare_tensor(parameter.name, tensor);
  if (tensor.role == ir::Role::Scalar) scope.declare_value(parameter.name, {ir::scalar(id, tensor.type)}, "a scalar");
  if (is_output) scope.unwritten_outputs.insert(id);
}

}  // namespace

void check_parameters(Scope& scope, const ast::Operator& definition, const TypeBindings& types) {
  bind_types(scope, definition, types);
  for (const ast::Parameter& input : definition.inputs) declare_parameter(scope, input, false);
  for (const ast::Parameter& output : definition.outputs) declare_parameter(scope, output, true);
}

void check_dimension(const Scope& scope, const ast::Expr& written, const ir::Expr& extent, size_t axis) {
  if (axis == plan::kMaxRank) {
    scope.fail(written.span, fmt::format("the rank is above the limit of {}", plan::kMaxRank), "merge some axes");
  }
  if (!ir::is_size_expr(extent)) scope.fail(written.span, kDimensionCause, kDimensionCure);
  check_length(scope, written.span, extent);
}

void check_length(const Scope& scope, Span span, const ir::Expr& extent) {
  if (ir::any_node(extent, [](const ir::Expr& part) { return part->op == ir::Op::Size; })) return;
  const std::optional<int64_t> length = ir::try_evaluate_size(extent, {});
  if (!length || *length < 0 || *length > plan::kMaxExtent) {
    scope.fail(span, fmt::format("a dimension must be between 0 and the limit of {}", plan::kMaxExtent),
               "correct it, or split a long axis in two");
  }
}

}  // namespace tilewright::language
