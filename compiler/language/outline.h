// An operator's syntax as one text. Databases hold its digest, so what it gives for a released operator must not
// change.
#pragma once

#include <string>

#include "compiler/language/library.h"

namespace tilewright::language {

// With all that it calls, wherever that is written.
std::string outline_of(Library& library, const Definition& root);

}  // namespace tilewright::language
