// What the language defines bit by bit: the narrow floats' codes, `tf32`, shifts and masks, and `random`.
#pragma once

#include "compiler/ir/expr.h"
#include "compiler/lowering/halide.h"
#include "compiler/planning/bounds.h"
#include "compiler/problem.h"

namespace tilewright::lowering {

// Between an f32 and the code of an 8-bit or a 4-bit float.
Expr from_narrow_float(ElementType type, const Expr& code, const Target& target);
Expr to_narrow_float(ElementType type, const Expr& value, const Target& target);

Expr round_to_tf32(const Expr& value);

// An integer, and the values that it can take.
struct Bounded {
  Expr value;
  planning::Interval bounds;
};

// In 32 bits where the operands and `result` allow.
Expr bitwise(ir::Op op, const Bounded& a, const Bounded& b, const planning::Interval& result);

Expr random_fraction(const Expr& seed, const Expr& counter);

}  // namespace tilewright::lowering
