// Where in the source an expression comes from.
#pragma once

#include "compiler/ir/expr.h"

namespace tilewright::ir {

// Gives `line` to `root`, and to the reads and operations within it, as far as they have none.
Expr on_line(const Expr& root, int line);

// Its own, or else the last of its parts'; 0 where none has one.
int line_of(const Expr& root);

}  // namespace tilewright::ir
