#pragma once

#include <vector>

#include "compiler/language/ast.h"

namespace tilewright::language {

// Gives at least one operator, and no two of one name. They point into `source`.
std::vector<ast::Operator> parse(const Source& source);

}  // namespace tilewright::language
