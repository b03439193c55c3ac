// From the text of a `.tw` file to checked operators. Every mistake is a UserError with a place and a caret.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/language/source.h"

namespace tilewright::language {

// What `--type` gives. Type parameters and constants that are left out take their defaults.
using TypeBindings = std::map<std::string, std::variant<ElementType, int64_t>>;

// `source`, followed by the files that it imports and the built-ins that it calls. Nothing below reads a file.
Source self_contained(const Source& source);

// Checks every operator of `source`, each with its default types.
std::vector<ir::Operator> check_all(const Source& source);

// `name`, if `source` has such an operator; an empty name stands for the only one.
std::string choose_operator(const Source& source, const std::string& name);

// Checks the operator that `name` chooses.
ir::Operator check(const Source& source, const std::string& name = "", const TypeBindings& types = {});

// What the operator says, whatever its types: its syntax and that of all it calls, without layout, comments, spare
// brackets or its own defaults.
std::string outline(const Source& source, const std::string& name);

}  // namespace tilewright::language
