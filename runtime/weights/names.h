// Finds an operator's parameters among the names of a checkpoint.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"

namespace tilewright::runtime {

struct WantedName {
  std::string name;  // Empty for an output or a scalar.
  bool is_const = false;
};

std::vector<WantedName> wanted_names(const plan::Signature& signature);

// For each parameter, one of `names`, or an empty string. A parameter takes the first there is of these:
// 1. Its own.
// 2. If it is `const`, its own with a prefix added or removed. That is the one prefix that matches the most
//    parameters, as `transformer.` would; it must match more than any other, and than none at all.
// 3. Its own, where `_` stands for any punctuation, as it does in 2 too.
// Throws where that leaves a choice.
std::vector<std::string> match_names(std::span<const WantedName> wanted, std::span<const std::string> names);

// For a message: `a, b and 300 more`.
std::string some_of(std::span<const std::string> names);

}  // namespace tilewright::runtime
