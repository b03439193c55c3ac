#pragma once

#include "compiler/language/scope.h"

namespace tilewright::language {

Value check_reduction(Scope& scope, const ast::Expr& expr);

}  // namespace tilewright::language
