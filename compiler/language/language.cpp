#include "compiler/language/language.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/lines.h"
#include "compiler/language/limits.h"
#include "compiler/language/outline.h"
#include "compiler/language/parameters.h"
#include "compiler/language/parser.h"
#include "compiler/language/statements.h"
#include "compiler/language/suggest.h"

namespace tilewright::language {
namespace {

void check_results(const Scope& scope, const ast::Operator& definition) {
  for (int output : scope.unwritten_outputs) {
    const ast::Word name = definition.outputs[output - definition.inputs.size()].name;
    scope.fail(name.span, fmt::format("no statement defines the output `{}`", name.text), "define it, or remove it");
  }
  const auto writes_parameter = [&](const ir::Statement& statement) {
    return scope.op.tensors[statement.target].role != ir::Role::Let;
  };
  if (std::ranges::none_of(scope.op.statements, writes_parameter)) {
    scope.fail(definition.name.span, fmt::format("`{}` has no result", definition.name.text),
               "write to an output, declared after `->`, or to an `inout` tensor");
  }
}

ir::Operator check_definition(const Source& source, const ast::Operator& definition, const TypeBindings& types) {
  Scope scope(source);
  scope.op.name = definition.name.text;
  check_parameters(scope, definition, types);
  if (definition.statements.size() > kMaxStatements) {
    scope.fail(definition.statements[kMaxStatements].target.span,
               fmt::format("there are more statements than the limit of {}", kMaxStatements), "split the operator");
  }
  size_t counted = 0;
  int line = 1;
  for (const ast::Statement& statement : definition.statements) {
    const size_t begin = statement.kind == ast::Statement::Kind::For ? statement.ranges[0].index.span.begin
                                                                     : statement.target.word.span.begin;
    line += static_cast<int>(count_line_ends(std::string_view(source.text).substr(counted, begin - counted)));
    counted = begin;
    const size_t before = scope.op.statements.size();
    check_statement(scope, statement);
    if (scope.op.statements.size() == before) continue;
    ir::Expr& value = scope.op.statements.back().value;
    value = ir::on_line(value, line);
  }
  check_results(scope, definition);
  return std::move(scope.op);
}

ast::Operator find_definition(const Source& source, const std::string& name) {
  const std::string chosen = choose_operator(source, name);
  std::vector<ast::Operator> definitions = parse(source);
  const auto is_chosen = [&](const ast::Operator& definition) { return definition.name.text == chosen; };
  return std::move(*std::ranges::find_if(definitions, is_chosen));
}

}  // namespace

std::vector<ir::Operator> check_all(const Source& source) {
  std::vector<ir::Operator> operators;
  for (const ast::Operator& definition : parse(source)) operators.push_back(check_definition(source, definition, {}));
  return operators;
}

std::string choose_operator(const Source& source, const std::string& name) {
  std::vector<std::string> names;
  for (const ast::Operator& definition : parse(source)) names.emplace_back(definition.name.text);
  if (name.empty() && names.size() == 1) return names[0];
  if (std::ranges::count(names, name)) return name;
  if (name.empty()) {
    throw UserError(
        fmt::format("'{0}' has several operators; write {0}:NAME, and {1}", source.path, choose_from(name, names)));
  }
  throw UserError(fmt::format("'{}' has no operator `{}`; {}", source.path, name, choose_from(name, names)));
}

ir::Operator check(const Source& source, const std::string& name, const TypeBindings& types) {
  return check_definition(source, find_definition(source, name), types);
}

std::string outline(const Source& source, const std::string& name) { return outline_of(find_definition(source, name)); }

}  // namespace tilewright::language
