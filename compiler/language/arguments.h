// Which of an operator's parameters, types, constants and sizes each argument of a call stands for.
#pragma once

#include <vector>

#include "compiler/language/language.h"
#include "compiler/language/scope.h"

namespace tilewright::language {

struct Arguments {
  std::vector<const ast::Expr*> inputs;  // One for each of the callee's.
  TypeBindings types;                    // Those that are given by name.
  std::vector<const ast::Expr*> sizes;   // The other named arguments, with their names.
};

Arguments sort_arguments(Scope& scope, const ast::Expr& call, const ast::Operator& callee);

}  // namespace tilewright::language
