// What is compiled: an operator, the sizes that it must serve, and a target.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright {

struct Target {
  int capability = 0;  // 90 for sm_90a; 0 for `host`.
  // For cost estimates only; the code does not depend on it. 0 stands for the target's usual number.
  int processors = 0;

  static Target parse(const std::string& name);  // Throws UserError.
  std::string name() const;
  bool is_host() const { return capability == 0; }
};

struct SizeRange {
  int64_t min = 0;
  int64_t max = 0;

  bool is_fixed() const { return min == max; }
};

// A value for each of the operator's sizes.
using SizePoint = std::vector<int64_t>;

struct Problem {
  ir::Operator op;
  std::vector<SizeRange> sizes;  // One for each of `op.sizes`.
  Target target;
  bool allow_atomics = false;  // Floating-point sums may then differ from run to run.
};

}  // namespace tilewright
