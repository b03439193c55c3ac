// A compiling process's side.
#pragma once

#include <string>
#include <string_view>

#include "tuner/search/candidates.h"

namespace tilewright::tuner {

// It gets this as its first argument, and an empty scratch folder as its second.
inline constexpr std::string_view kServeCompiler = "--serve-compiler";

// Answers requests on the socket that is its standard input, and as soon as that closes, removes the folder and ends
// the process and its children.
[[noreturn]] void serve_compiler(const CandidateSource& source, const std::string& scratch_folder);

}  // namespace tilewright::tuner
