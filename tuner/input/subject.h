// An operator as the user named it: all that another process needs to load it, and its inputs, again.
#pragma once

#include <string>
#include <vector>

#include "compiler/load.h"

namespace tilewright::tuner {

struct Subject {
  OperatorSource source;
  std::string types;
  std::vector<std::string> inputs;  // The `--in` items.
  std::string bounds;               // The `--bounds` items, joined by commas.

  ir::Operator load() const { return load_operator(source, parse_type_bindings(types)); }
};

}  // namespace tilewright::tuner
