#include "compiler/language/arguments.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/language/expressions.h"

namespace tilewright::language {
namespace {

using Kind = ast::Expr::Kind;

std::string usage_of(const ast::Operator& callee) {
  std::vector<std::string_view> names;
  names.reserve(callee.inputs.size());
  for (const ast::Parameter& input : callee.inputs) names.push_back(input.name.text);
  return fmt::format("write `{}({})`", callee.name.text, fmt::join(names, ", "));
}

TypeBindings::mapped_type check_type_argument(Scope& scope, const ast::TypeParameter& parameter,
                                              const ast::Expr& value) {
  const std::string_view name = parameter.name.text;
  if (!parameter.is_constant()) {
    if (value.kind != Kind::Name)
      scope.fail(value.span, fmt::format("`{}` takes a type", name), fmt::format("write `{} = f32`", name));
    return scope.type_named(value.word);
  }
  const std::optional<int64_t> constant = constant_of(check_integer(scope, value, "a constant"));
  if (!constant) {
    scope.fail(value.span, fmt::format("the constant `{}` must be known before the sizes are", name),
               "give it an integer, or arithmetic on constants");
  }
  return *constant;
}

}  // namespace

Arguments sort_arguments(Scope& scope, const ast::Expr& call, const ast::Operator& callee) {
  Arguments sorted{std::vector<const ast::Expr*>(callee.inputs.size())};
  const auto is_named = [](const ast::Expr& argument) { return argument.kind == Kind::Named; };
  const auto first_named = std::ranges::find_if(call.operands, is_named);
  const auto fail_count = [&](size_t given) {
    scope.fail(call.span,
               fmt::format("`{}` takes {} argument{}, not {}", call.word.text, callee.inputs.size(),
                           callee.inputs.size() == 1 ? "" : "s", given),
               usage_of(callee));
  };
  size_t given = first_named - call.operands.begin();
  if (given > callee.inputs.size()) fail_count(given);
  for (size_t i = 0; i < given; ++i) sorted.inputs[i] = &call.operands[i];

  std::set<std::string_view> names;
  for (auto argument = first_named; argument != call.operands.end(); ++argument) {
    if (!is_named(*argument))
      scope.fail(argument->span, "this argument follows a named one", "put the named arguments last");
    const std::string_view name = argument->word.text;
    if (!names.insert(name).second)
      scope.fail(argument->word.span, fmt::format("`{}` is given twice", name), "remove one");
    const auto has_name = [&](const auto& parameter) { return parameter.name.text == name; };
    const auto type = std::ranges::find_if(callee.type_parameters, has_name);
    const size_t input = std::ranges::find_if(callee.inputs, has_name) - callee.inputs.begin();
    if (input < sorted.inputs.size() && !sorted.inputs[input]) {
      sorted.inputs[input] = &argument->operands[0];
      ++given;
    } else if (type != callee.type_parameters.end()) {
      sorted.types[std::string(name)] = check_type_argument(scope, *type, argument->operands[0]);
    } else {
      sorted.sizes.push_back(&*argument);
    }
  }
  if (given < callee.inputs.size()) fail_count(given);
  return sorted;
}

}  // namespace tilewright::language
