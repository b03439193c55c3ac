// Finds an operator's parameters among the names of a checkpoint.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/plan/model.h"

namespace tilewright::runtime {

struct WantedName {
  std::vector<std::string> spellings;  // The parameter's name, then its others. None for an output or a scalar.
  bool is_const = false;
};

std::vector<WantedName> wanted_names(const plan::Signature& signature, std::span<const plan::WeightName> other_names);

// For each parameter, one of `names`, or an empty string. A parameter takes the first there is of these:
// 1. One of its spellings.
// 2. If it is `const`, one of them with a prefix added or removed. That is the one prefix that matches the most
//    parameters, as `transformer.` would; it must match more than any other, and than none at all.
// 3. One of them, where `_` stands for any punctuation, as it does in 2 too.
// Throws where that leaves a choice.
std::vector<std::string> match_names(std::span<const WantedName> wanted, std::span<const std::string> names);

// For a message: `a, b and 300 more`.
std::string some_of(std::span<const std::string> names);

}  // namespace tilewright::runtime
