#pragma once

#include "compiler/language/language.h"
#include "compiler/language/scope.h"

namespace tilewright::language {

// Checks the operator that ends the expansion's chain.
ir::Operator check_definition(Expansion& expansion, const Definition& definition, const TypeBindings& types);

}  // namespace tilewright::language
