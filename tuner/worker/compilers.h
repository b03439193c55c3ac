// Compiles in child processes, so that a crash or an endless loop in the compiler costs one candidate and no more.
#pragma once

#include <memory>
#include <string>

#include "tuner/search/candidates.h"
#include "tuner/worker/messages.h"

namespace tilewright::tuner {

// The children get this as their first argument, and a scratch folder as their second.
inline constexpr std::string_view kServeCompiler = "--serve-compiler";

class Compilers {
 public:
  // `program` must call `serve_compiler`. A candidate may take `cpu_seconds`, and ten times that by the wall clock.
  explicit Compilers(std::string program, double cpu_seconds = 60);

  // As `source`, which must be the program's too, except for where `compile` runs.
  CandidateSource isolate(CandidateSource source, Subject subject) const;

  class Pool;

 private:
  std::shared_ptr<Pool> pool_;
};

// Answers requests on the socket that is its standard input, and ends the process when that closes.
[[noreturn]] void serve_compiler(const CandidateSource& source, const std::string& scratch_folder);

}  // namespace tilewright::tuner
