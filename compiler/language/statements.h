#pragma once

#include "compiler/language/scope.h"

namespace tilewright::language {

// Checks `statement` and appends it to the scope's operator.
void check_statement(Scope& scope, const ast::Statement& statement);

// Whether a value is written out wherever it is used, rather than computed once.
bool is_small_constant(const ir::Expr& expr);
int writable_tensor(const Scope& scope, ast::Word name);

// Both append a definition. The second converts `value` as a store does, and adds it where `statement` has `+=`.
void define(Scope& scope, int target, std::vector<ir::Loop> loops, ir::Expr value);
void store_everywhere(Scope& scope, const ast::Statement& statement, int target, std::vector<ir::Loop> loops,
                      const Value& value);

}  // namespace tilewright::language
