// The operators that are compiled in, from `compiler/builtins`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/language/source.h"

namespace tilewright::language {

std::vector<std::string> builtin_names();
std::optional<Source> builtin_source(std::string_view name);

// The names of the first release always mean the built-in. A later one gives way to a file or a stored operator that
// the user has called so.
bool is_reserved_name(std::string_view name);

}  // namespace tilewright::language
