#include "compiler/language/definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/ir/conditions.h"
#include "compiler/ir/lines.h"
#include "compiler/language/limits.h"
#include "compiler/language/parameters.h"
#include "compiler/language/statements.h"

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

// The printed operator is its content key, so the lets that calls bring in need names of their own.
void number_namesakes(Scope& scope) {
  std::map<std::string, int> uses;
  for (const auto& [name, tensor] : scope.names.tensors) uses[std::string(name)] = 1;
  for (int id = 0; id < std::ssize(scope.op.tensors); ++id) {
    ir::Tensor& tensor = scope.op.tensors[id];
    if (scope.find_tensor(tensor.name) == id || ir::as_condition(tensor)) continue;
    while (uses[tensor.name]++ > 0) tensor.name += fmt::format("_{}", uses[tensor.name]);
  }
}

}  // namespace

ir::Operator check_definition(Expansion& expansion, const Definition& definition, const TypeBindings& types) {
  const ast::Operator& syntax = *definition.op;
  Scope scope(expansion, definition);
  scope.op.name = syntax.name.text;
  check_parameters(scope, syntax, types);
  if (syntax.statements.size() > kMaxStatements) {
    const ast::Statement& extra = syntax.statements[kMaxStatements];
    scope.fail((extra.kind == ast::Statement::Kind::Call ? extra.value : extra.target).span,
               fmt::format("there are more statements than the limit of {}", kMaxStatements), "split the operator");
  }
  const std::string_view text = definition.file->source.text;
  size_t counted = 0;
  int line = 1;
  for (const ast::Statement& statement : syntax.statements) {
    const size_t first = scope.op.statements.size();
    check_statement(scope, statement);
    // All that a call does is on the line of the outermost call.
    if (expansion.chain.size() > 1) continue;
    line += static_cast<int>(count_line_ends(text.substr(counted, statement.begin - counted)));
    counted = statement.begin;
    for (size_t i = first; i < scope.op.statements.size(); ++i) {
      ir::Expr& value = scope.op.statements[i].value;
      value = ir::on_line(value, line);
    }
  }
  check_results(scope, syntax);
  number_namesakes(scope);
  return std::move(scope.op);
}

}  // namespace tilewright::language
