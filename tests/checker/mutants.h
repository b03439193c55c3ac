// Plants faults in an operator. One kernel serves for all of them, since a scalar chooses the fault at launch.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::test {

struct Mutant {
  ir::Operator op;
  std::vector<std::string> faults;  // The scalar is 1 for the first, and 0 for none.
};

// Each statement may write zeros, or one tile of zeros; each sum may drop one term; and each read of a parameter may
// swap its last two indices. `scalar` is an integer parameter that `op` does not read.
Mutant mutant_of(const ir::Operator& op, int scalar);

}  // namespace tilewright::test
