#include "compiler/language/functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/ir/spelling.h"
#include "compiler/language/expressions.h"
#include "compiler/language/limits.h"
#include "compiler/language/suggest.h"

namespace tilewright::language {
namespace {

using Kind = ast::Expr::Kind;

std::vector<std::string> function_names() {
  std::vector<std::string> names = ir::spellings_of(ir::Form::Function);
  names.insert(names.end(), {"ceil", "isnan"});
  return names;
}

void check_arity(const Scope& scope, const ast::Expr& call, const ast::Function& function) {
  const size_t arity = function.parameters.size();
  if (call.operands.size() == arity) return;
  std::vector<std::string_view> names;
  names.reserve(arity);
  for (const ast::Word& parameter : function.parameters) names.push_back(parameter.text);
  scope.fail(call.span,
             fmt::format("`{}` takes {} argument{}, not {}", call.word.text, arity, arity == 1 ? "" : "s",
                         call.operands.size()),
             fmt::format("write `{}({})`", call.word.text, fmt::join(names, ", ")));
}

// Walks functions once each, with every parameter standing for any value or tensor.
class NameChecker {
 public:
  explicit NameChecker(Library& library) : expansion_{library} {}

  void check(const Definition& root) {
    expansion_.chain = {&root};
    check_body(root);
  }

 private:
  void check_body(const Definition& definition) {
    if (!checked_.insert(&definition).second) return;
    Scope scope(expansion_, definition);
    for (const ast::Word& parameter : definition.function->parameters)
      scope.declare_value(parameter, {}, "a parameter");
    std::vector<std::pair<const ast::Expr*, const Definition*>> calls;
    find_calls(scope, definition.function->body, calls);
    for (const auto& call : calls) scope.within_call(*call.first, call.second, [&] { check_body(*call.second); });
  }

  static void find_calls(Scope& scope, const ast::Expr& expr,
                         std::vector<std::pair<const ast::Expr*, const Definition*>>& calls) {
    if ((expr.kind == Kind::Name || expr.kind == Kind::Subscript) && !scope.find_value(expr.word.text))
      scope.fail_unknown_value(expr.word);
    if (const Definition* callee = expr.kind == Kind::Call ? called_function(scope, expr.word) : nullptr) {
      check_arity(scope, expr, *callee->function);
      calls.emplace_back(&expr, callee);
    }
    for (const ast::Range& range : expr.ranges) {
      find_calls(scope, range.bound, calls);
      scope.open_index(range.index);
    }
    for (const ast::Expr& operand : expr.operands) find_calls(scope, operand, calls);
    scope.close_indices(expr.ranges.size());
  }

  Expansion expansion_;
  std::set<const Definition*> checked_;
};

}  // namespace

bool is_function_of_language(std::string_view name) {
  static const std::vector<std::string> kNames = function_names();
  return element_type_named(name) || std::ranges::count(kNames, name) > 0;
}

const Definition* called_function(const Scope& scope, ast::Word name) {
  const Definition* callee = scope.find_definition(name);
  if (callee && callee->function) return callee;
  if (scope.find_type(name.text) || is_function_of_language(name.text)) return nullptr;
  if (!callee) fail_unknown_function(scope, name);
  scope.fail(
      name.span, fmt::format("`{}` is an operator, which gives whole tensors", name.text),
      fmt::format("call it in a statement of its own, as in `let t = {}(...)`, and then read `t[...]`", name.text));
}

void fail_unknown_function(const Scope& scope, ast::Word name) {
  const std::string cause = fmt::format("unknown function `{}`", name.text);
  const Library& library = scope.expansion.library;
  if (scope.find_tensor(name.text)) scope.fail(name.span, cause, "a tensor is read with square brackets");
  if (const File* file = library.file_defining(name.text)) {
    scope.fail(name.span, cause, fmt::format("'{}' defines it; import that file here too", file->source.path));
  }
  if (const std::string cure = stand_in_for_type(name.text); !cure.empty()) {
    scope.fail(name.span, fmt::format("unknown type `{}`", name.text), cure);
  }
  if (ir::find_spelling(ir::Form::Reduction, name.text)) {
    scope.fail(name.span, cause, fmt::format("a reduction names its indices: `{}[j < n](...)`", name.text));
  }
  std::vector<std::string> known = library.names_visible_in(*scope.names.owner->file);
  std::ranges::copy(function_names(), std::inserter(known, known.begin()));
  scope.fail(
      name.span, cause,
      fmt::format(
          "{}choose one of {}, a type to cast to, or a `fn` or an operator that is defined, imported or built in",
          did_you_mean(name.text, known), fmt::join(function_names(), ", ")));
}

Value expand_function(Scope& scope, const ast::Expr& call, const Definition& callee) {
  const ast::Function& function = *callee.function;
  check_arity(scope, call, function);
  Scope::Names names{&callee};
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const ast::Expr& argument = call.operands[i];
    const ast::Word parameter = function.parameters[i];
    if (names.tensors.contains(parameter.text) || names.values.contains(parameter.text)) {
      fail(callee.file->source, parameter.span, fmt::format("`{}` is already a parameter", parameter.text),
           "a parameter needs a name of its own");
    }
    // A name that is both a tensor's and a size's is whichever the body takes it for.
    const auto tensor = argument.kind == Kind::Name ? scope.find_tensor(argument.word.text) : std::nullopt;
    const bool is_tensor = tensor && scope.op.tensors[*tensor].role != ir::Role::Scalar;
    if (is_tensor) names.tensors[parameter.text] = *tensor;
    if (!is_tensor || scope.find_value(argument.word.text))
      names.values[parameter.text] = {check_expression(scope, argument), "a single value"};
  }
  int depth = function.body.depth;
  for (const Definition* caller : scope.expansion.chain)
    depth += caller && caller->function ? caller->function->body.depth : 0;
  if (depth > kMaxDepth) {
    scope.fail(call.span, fmt::format("written out, this is deeper than the limit of {} operations", kMaxDepth),
               "name a part of it with `let`");
  }
  Value result;
  scope.within_call(call, &callee, [&] {
    std::swap(scope.names, names);
    result = check_expression(scope, function.body);
    std::swap(scope.names, names);
  });
  scope.limit_expansion(call.span, result.expr);
  return result;
}

void check_functions(Library& library) {
  NameChecker checker(library);
  for (const ast::Function& function : library.main().syntax.functions)
    checker.check(library.main().definitions.at(function.name.text));
}

}  // namespace tilewright::language
