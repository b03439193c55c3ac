// What the compiler makes of a problem under one configuration.
#pragma once

#include "runtime/plan/plan.h"

namespace tilewright {

// A `let` of the source, which an argument of a launch points to, whole, once that launch has run.
struct Intermediate {
  int tensor = 0;
  int launch = 0;
  int argument = 0;
};

struct Compiled {
  plan::Plan plan;
  plan::Code code;
  std::vector<Intermediate> intermediates;
  std::vector<std::string> slowdowns;  // The assembler's reports that it made products wait for each other.
};

}  // namespace tilewright
