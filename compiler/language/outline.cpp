#include "compiler/language/outline.h"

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
    if (!expr.ranges.empty()) add(expr.ranges);
    if (!expr.operands.empty()) add(expr.operands);
  }

  void add(const ast::Range& range) {
    add(range.index.text);
    add(range.bound);
  }

  void add(const ast::TypeParameter& parameter) { add(parameter.name.text); }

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
    add(statement.accumulates ? "+=" : "=");
    add(statement.value);
  }

  std::string text;
};

}  // namespace

std::string outline_of(const ast::Operator& definition) {
  Outliner outliner;
  outliner.add(definition.type_parameters);
  outliner.add(definition.inputs);
  outliner.add(definition.outputs);
  outliner.add(definition.statements);
  return outliner.text;
}

}  // namespace tilewright::language
