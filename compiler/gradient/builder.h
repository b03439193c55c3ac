// What the steps of differentiation share: the operator being built, and small expressions.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::gradient {

// The loops and reductions around an expression, outermost first.
using Context = std::vector<ir::Loop>;

class Builder {
 public:
  ir::Operator op;

  // Declares a `let`, named `name` or something like it.
  int add_let(const std::string& name, ElementType type, std::vector<ir::Expr> shape);
  Context loops_over(const std::vector<ir::Expr>& shape);
  void define(int target, const Context& loops, ir::Expr value);
  void append(ir::Statement statement);
  ir::Expr read(int tensor, std::vector<ir::Expr> indices) const;

  // Defines a `let` over just the indices that `value` uses, and gives its read; one `let` serves equal values.
  // Gives `value` itself where those indices do not span a box.
  ir::Expr name_value(const std::string& name, const ir::Expr& value, const Context& context);

  // Of a `let` that keeps the value of its one definition; else null. It lasts until the next statement is added.
  const ir::Statement* definition_of(int tensor) const;
  bool is_parameter_read(const ir::Expr& expr) const;
  bool reads_sum(const ir::Expr& expr) const;
  // What must hold for a read to be in range, beyond what its loops ensure.
  std::vector<ir::Expr> range_conditions(const ir::Expr& read, const Context& context) const;
  // For the read of a `let` without reductions, an equal expression that does not read it. Else null.
  ir::Expr pointwise_value(const ir::Expr& expr, const Context& context) const;

 private:
  std::map<int, std::optional<size_t>> definitions_;  // For each tensor that was written.
  ir::ExprMap<int> lets_;                             // By their loops and value.
};

// `expr`, with `indices` in place of those of `loops`.
ir::Expr at_indices(const ir::Expr& expr, const Context& loops, const std::vector<ir::Expr>& indices);
std::optional<double> literal_of(const ir::Expr& expr);  // Of a float.
inline bool is_literal(const ir::Expr& expr, double value) { return literal_of(expr) == value; }

inline ir::Expr add(const ir::Expr& a, const ir::Expr& b) { return ir::binary(ir::Op::Add, a, b); }
inline ir::Expr sub(const ir::Expr& a, const ir::Expr& b) { return ir::binary(ir::Op::Sub, a, b); }
inline ir::Expr mul(const ir::Expr& a, const ir::Expr& b) { return ir::binary(ir::Op::Mul, a, b); }
inline ir::Expr divide(const ir::Expr& a, const ir::Expr& b) { return ir::binary(ir::Op::Div, a, b); }
inline ir::Expr less(const ir::Expr& a, const ir::Expr& b) { return ir::binary(ir::Op::Less, a, b); }
inline ir::Expr same(const ir::Expr& a, const ir::Expr& b) { return ir::binary(ir::Op::Equal, a, b); }

// `value` where `condition` holds, and else zero.
inline ir::Expr only_if(const ir::Expr& condition, const ir::Expr& value) {
  return ir::where(condition, value, ir::number(0, value->type));
}

}  // namespace tilewright::gradient
