// What a loop of rounds needs that Funcs cannot say: values that pass from round to round or from lane to lane, and an
// order among effects.
#pragma once

#include "compiler/lowering/statements.h"

namespace tilewright::lowering {

// As the whole value of a Func, replaces an element of another, which is computed further out. Halide allows no such
// cycle. The values must follow from all that reads the element in this round.
Expr overwrite(const Halide::Func& func, const std::vector<Expr>& coordinates, const std::vector<Expr>& values);
// The statement for such a call; undefined for any other expression.
Stmt as_overwrite(const Expr& expr);

// As the whole value of a Func, `value`. Halide first computes the `earlier` elements, and all between them.
Expr after(const std::vector<Expr>& earlier, const Expr& value);

// The value of the lane `distance` before this one in its warp; its own where there is none.
Expr shuffle_up(const Expr& value, int distance);
// The value of the last of each `lanes` neighbours, a power of two.
Expr from_last_lane(const Expr& value, int lanes);

}  // namespace tilewright::lowering
