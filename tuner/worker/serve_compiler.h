// A compiling process's side.
#pragma once

#include <string>
#include <string_view>

#include "tuner/search/candidates.h"

namespace tilewright::tuner {

// It gets this as its first argument, and a scratch folder as its second.
inline constexpr std::string_view kServeCompiler = "--serve-compiler";

// Answers requests on the socket that is its standard input, and ends the process when that closes.
[[noreturn]] void serve_compiler(const CandidateSource& source, const std::string& scratch_folder);

}  // namespace tilewright::tuner
