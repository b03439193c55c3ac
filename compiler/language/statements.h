#pragma once

#include "compiler/language/scope.h"

namespace tilewright::language {

// Checks `statement` and appends it to the scope's operator.
void check_statement(Scope& scope, const ast::Statement& statement);

}  // namespace tilewright::language
