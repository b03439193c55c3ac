// One name may be stored with several bindings of its type parameters. A call's element types choose among them.
#pragma once

#include <span>

#include "runtime/include/tilewright/tilewright.h"
#include "runtime/store/database.h"

namespace tilewright::runtime {

// At least one, most recently tuned first.
// `types` is a list such as `T=f16,G=64`, and keeps only those that have all its bindings.
std::vector<StoredOperator> read_overloads(const Database& database, const std::string& name, std::string_view types);

// Fails unless all have the same parameters and sizes, which constants can change.
std::vector<StoredOperator> with_one_declaration(std::vector<StoredOperator> overloads);

// The index of the one that fits the arguments' number and element types.
size_t choose_overload(std::span<const StoredOperator> overloads, std::span<const DLTensor> arguments);

}  // namespace tilewright::runtime
