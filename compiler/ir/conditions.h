// Two dimensions that a call needs to be equal, where only the sizes can tell. An operator holds such a condition as an
// empty `let` that nothing touches, whose one dimension is negative unless they are.
#pragma once

#include <optional>
#include <string>

#include "compiler/ir/operator.h"

namespace tilewright::ir {

struct Condition {
  Expr left;
  Expr right;
  std::string reason;  // Of several words, so that it is no tensor's name.
};

void require(Operator& op, const Condition& condition);
std::optional<Condition> as_condition(const Tensor& tensor);

}  // namespace tilewright::ir
