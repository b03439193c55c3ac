#include "compiler/language/outline.h"

#include <map>

namespace tilewright::language {
namespace {

class Outliner {
 public:
  void add(std::string_view word) { text.append(word) += ' '; }

  template <typename Item>
  void add(const std::vector<Item>& items) {
    add("(");
    for (const Item& item : items) add(item);
    add(")");
  }

  void add(const ast::Expr& expr) {
    add(expr.word.text);
    if (expr.kind == ast::Expr::Kind::Subscript) add("[");
    if (expr.kind == ast::Expr::Kind::Named) add("=");
    if (!expr.ranges.empty()) add(expr.ranges);
    if (!expr.operands.empty()) add(expr.operands);
  }

  void add(const ast::Range& range) {
    add(range.index.text);
    add(range.bound);
  }

  void add(const ast::TypeParameter& parameter) {
    add(parameter.name.text);
    if (with_defaults) add(parameter.fallback);
  }

  void add(const ast::Word& word) { add(word.text); }

  void add(const ast::Parameter& parameter) {
    add(parameter.name.text);
    if (parameter.qualifier) add(parameter.qualifier->text);
    add(parameter.type.text);
    if (parameter.shape) add(*parameter.shape);
  }

  void add(const ast::Statement& statement) {
    add(statement.kind == ast::Statement::Kind::Let ? "let" : "for");
    add(statement.ranges);
    add(statement.target);
    if (!statement.more_targets.empty()) add(statement.more_targets);
    add(statement.accumulates ? "+=" : "=");
    add(statement.value);
  }

  void add(const Definition& definition) {
    if (definition.function) {
      add(definition.function->parameters);
      return add(definition.function->body);
    }
    add(definition.op->type_parameters);
    add(definition.op->inputs);
    add(definition.op->outputs);
    add(definition.op->statements);
  }

  std::string text;
  bool with_defaults = false;
};

}  // namespace

std::string outline_of(Library& library, const Definition& root) {
  Outliner outliner;
  std::vector<const Definition*> reached = {&root};
  std::map<const Definition*, size_t> numbers = {{&root, 0}};
  for (size_t next = 0; next < reached.size(); ++next) {
    // A call may leave a callee's defaults in force.
    outliner.with_defaults = next > 0;
    outliner.add(*reached[next]);
    for (const Definition* callee : library.callees(*reached[next])) {
      const auto [entry, is_new] = numbers.emplace(callee, reached.size());
      if (is_new) reached.push_back(callee);
      outliner.add("#" + std::to_string(entry->second));
    }
  }
  return outliner.text;
}

}  // namespace tilewright::language
