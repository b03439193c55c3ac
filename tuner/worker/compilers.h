// Compiles in child processes, so that a crash or an endless loop in the compiler costs one candidate and no more.
#pragma once

#include <memory>
#include <string>

#include "tuner/input/subject.h"
#include "tuner/search/candidates.h"

namespace tilewright::tuner {

class Compilers {
 public:
  // `program` must call `serve_compiler`. A candidate of a short operator may take `cpu_seconds`, and ten times that
  // by the wall clock.
  explicit Compilers(std::string program, double cpu_seconds = 60);

  // As `source`, which must be the program's too, except for where `compile` runs.
  CandidateSource isolate(CandidateSource source, Subject subject) const;

  class Pool;

 private:
  std::shared_ptr<Pool> pool_;
};

}  // namespace tilewright::tuner
