// Statements that call an operator. The callee is checked by itself, for the call's types, and then written out.
#pragma once

#include "compiler/language/scope.h"

namespace tilewright::language {

// Fails for a statement that can only be such a call, and is none.
bool is_call_of_operator(const Scope& scope, const ast::Statement& statement);

void check_call(Scope& scope, const ast::Statement& statement);

}  // namespace tilewright::language
