#pragma once

#include "compiler/language/ast.h"

namespace tilewright::language {

// It points into `source`.
ast::File parse(const Source& source);

}  // namespace tilewright::language
