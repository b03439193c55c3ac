// An operator's syntax as one text. Databases hold its digest, so what it gives for a released operator must not
// change.
#pragma once

#include <string>

#include "compiler/language/ast.h"

namespace tilewright::language {

std::string outline_of(const ast::Operator& definition);

}  // namespace tilewright::language
