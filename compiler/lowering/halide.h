// Halide, under short names. Only the lowering passes and the back ends use `hi`.
#pragma once

#include <Halide.h>

namespace tilewright::lowering {

namespace hi = Halide::Internal;
using Halide::Expr;
using Halide::Type;
using hi::Stmt;

}  // namespace tilewright::lowering
