// A call of one operator, written out in another.
#pragma once

#include <map>
#include <vector>

#include "compiler/ir/operator.h"

namespace tilewright::ir {

// What the callee's sizes and parameters are in the caller. The expressions have no free indices.
struct Call {
  std::vector<Expr> sizes;
  std::map<int, int> tensors;  // Each of the callee's type and shape. One that is written is given only once.
  std::map<int, Expr> scalars;
  ExprMap<Expr> dimensions;  // Those of the callee that the caller spells more simply.
};

// An expression of the callee's sizes, in the caller's.
Expr in_caller(const Call& call, const Expr& dimension);

// Appends the callee's lets, conditions and statements.
void inline_call(Operator& caller, const Operator& callee, Call call);

}  // namespace tilewright::ir
