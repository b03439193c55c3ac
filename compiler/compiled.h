// What the compiler makes of a problem under one configuration.
#pragma once

#include "runtime/plan/plan.h"

namespace tilewright {

struct Compiled {
  plan::Plan plan;
  plan::Code code;
};

}  // namespace tilewright
