// Checks an operator's header, and declares its types, sizes and parameters.
#pragma once

#include "compiler/language/language.h"
#include "compiler/language/scope.h"

namespace tilewright::language {

void check_parameters(Scope& scope, const ast::Operator& definition, const TypeBindings& types);

// Fails unless `extent`, written as `written`, can be the length of the axis numbered `axis`.
void check_dimension(const Scope& scope, const ast::Expr& written, const ir::Expr& extent, size_t axis);

}  // namespace tilewright::language
