// Types expressions and turns them into IR.
#pragma once

#include <vector>

#include "compiler/language/scope.h"

namespace tilewright::language {

Value check_expression(Scope& scope, const ast::Expr& expr);

// An expression that must be an integer; `role` says what it is, as in "an index".
ir::Expr check_integer(Scope& scope, const ast::Expr& expr, const char* role);

// Fails unless `access` gives `tensor` one index for each axis.
void check_rank(const Scope& scope, const ast::Expr& access, int tensor);

// Checks the bounds and opens the indices, which the caller closes.
std::vector<ir::Loop> open_ranges(Scope& scope, const std::vector<ast::Range>& ranges);

Value cast_to(const Scope& scope, ElementType type, const Value& value);

// The value of arithmetic on integer literals alone.
std::optional<int64_t> constant_of(const ir::Expr& expr);

// The expression of a value that has no context to take its type from.
ir::Expr settle(const Scope& scope, const Value& value);

}  // namespace tilewright::language
