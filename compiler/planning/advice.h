// Words for telling the author of an operator what the compiler has made of it.
#pragma once

#include <set>
#include <string>

#include "compiler/planning/steps.h"

namespace tilewright::planning {

// Each names a line of the source, what was refused, why, and what to change.
using Refusals = std::vector<std::string>;

// "line 3: ", or nothing where the line is unknown.
std::string at_line(const ir::Expr& expr);

// In the language's notation between backquotes, and cut short where it is long.
std::string quote(const Program& program, const ir::Expr& expr);

// The lines of the source whose work a nest does.
std::set<int> lines_of(const Program& program, const Nest& nest);

// A `for` as a nest, for reading its expressions and not for running it.
Nest as_nest(const Step& step);

}  // namespace tilewright::planning
