// Moving rows between databases, and dropping what is not needed.
#pragma once

#include <cstdint>
#include <string>

namespace tilewright::tuner {

// Adds all that `source` knows. Neither repeating nor reordering merges changes the result.
// This and `export_winners` refuse to copy damaged code.
void merge(const std::string& source, const std::string& destination);

// Replaces `destination` with the dispatch tables in force and their kernels, and nothing else.
void export_winners(const std::string& source, const std::string& destination);

// Drops the code of every kernel that no dispatch table uses, and returns how many. Their trials stay.
int64_t prune(const std::string& path);

}  // namespace tilewright::tuner
