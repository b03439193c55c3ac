// Checked expressions, and the rules by which their types meet.
#pragma once

#include "compiler/ir/expr.h"

namespace tilewright::language {

struct Value {
  ir::Expr expr;
  // A float made of literals and integers alone. It is F64 for now, and will take the type of its context.
  bool adaptable = false;

  ElementType type() const { return expr->type; }
};

// To a value type. Literals stay literals.
ir::Expr convert(const Value& value, ElementType to);

// A boolean becomes an integer.
Value as_number(const Value& value);

// An integer or a boolean becomes an adaptable float.
Value as_float(const Value& value);

// Converts both to the one type in which they are combined.
void unify(Value& a, Value& b);

}  // namespace tilewright::language
