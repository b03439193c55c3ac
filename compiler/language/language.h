// From the text of a `.tw` file to checked operators. Every mistake is a UserError with a place and a caret.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/language/source.h"

namespace tilewright::language {

// What `--type` gives. Type parameters that are left out take their defaults.
using TypeBindings = std::map<std::string, ElementType>;

// Checks every operator of `source`, each with its default types. There is at least one.
std::vector<ir::Operator> check_all(const Source& source);

// `name`, if `source` has such an operator; an empty name stands for the only one.
std::string choose_operator(const Source& source, const std::string& name);

// Checks the operator that `name` chooses.
ir::Operator check(const Source& source, const std::string& name = "", const TypeBindings& types = {});

// What the operator says, whatever its types: its syntax without layout, comments, spare brackets or default types.
std::string outline(const Source& source, const std::string& name);

}  // namespace tilewright::language
