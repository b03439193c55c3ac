// The forward half of a gradient: it computes the operator's values again, each in a `let` of its own.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/gradient/builder.h"

namespace tilewright::gradient {

// Of a `for`.
struct LoopTarget {
  std::string name;  // What the user calls it.
  int initial = -1;  // The tensor that it starts as, or -1 for zeros.
};

struct Replay {
  std::vector<int> latest;  // For each tensor of the operator, the one that holds its last value.
  std::map<int, LoopTarget> loop_targets;
};

// `builder` starts with the inputs of `forward`, numbered alike. Afterwards one Define starts each `let`, at most one
// `for` follows it, and reductions stand alone where they can.
Replay replay(const ir::Operator& forward, Builder& builder);

}  // namespace tilewright::gradient
