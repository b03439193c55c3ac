// The IR as text. The same operator always prints the same, and different operators differently,
// so the text of a whole operator is its content key.
#pragma once

#include <string>

#include "compiler/ir/operator.h"

namespace tilewright::ir {

// A large subexpression that is used twice prints as `%N`, defined after the word `with`.
std::string to_string(const Operator& op);
std::string to_string(const Operator& op, const Statement& statement);
std::string to_string(const Operator& op, const Expr& expr);

}  // namespace tilewright::ir
