#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// A large `let` of an `argmax` or `argmin`, such as a pooling's gradient has, is stored in as few bits as it needs.
void narrow_positions(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
