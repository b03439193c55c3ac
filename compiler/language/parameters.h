// Checks an operator's header, and declares its types, sizes and parameters.
#pragma once

#include "compiler/language/language.h"
#include "compiler/language/scope.h"

namespace tilewright::language {

void check_parameters(Scope& scope, const ast::Operator& definition, const TypeBindings& types);

// Fails unless `extent`, written as `written`, can be the length of the axis numbered `axis`.
void check_dimension(const Scope& scope, const ast::Expr& written, const ir::Expr& extent, size_t axis);
// The part of that which holds a fixed length to its limits.
void check_length(const Scope& scope, Span span, const ir::Expr& extent);

}  // namespace tilewright::language
