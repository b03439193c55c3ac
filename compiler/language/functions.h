// Functions that a file defines with `fn`. Each call is written out.
#pragma once

#include "compiler/language/scope.h"

namespace tilewright::language {

// Whether the language has a function or a cast of that name.
bool is_function_of_language(std::string_view name);

// The `fn` that a name in an expression calls, or null for the language's own. Fails for any other name.
const Definition* called_function(const Scope& scope, ast::Word name);
[[noreturn]] void fail_unknown_function(const Scope& scope, ast::Word name);

Value expand_function(Scope& scope, const ast::Expr& call, const Definition& callee);

// Finds the mistakes of the main file's functions that show without a call: unknown names and cycles.
void check_functions(Library& library);

}  // namespace tilewright::language
