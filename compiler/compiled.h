// What the compiler makes of a problem under one configuration.
#pragma once

#include <optional>

#include "runtime/plan/plan.h"

namespace tilewright {

// A `let` of the source, which an argument of a launch points to, whole, once that launch has run.
struct Intermediate {
  int tensor = 0;
  int launch = 0;
  int argument = 0;
  std::optional<ElementType> rounded_to = {};  // Where it is stored in fewer bits, and all of its readers take it so.
};

struct Compiled {
  plan::Plan plan;
  plan::Code code;
  std::vector<Intermediate> intermediates;
  std::vector<std::string> slowdowns;  // The assembler's reports that it made products wait for each other.
};

}  // namespace tilewright
