// How the language writes each operation, for the checker and the printer.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/expr.h"

namespace tilewright::ir {

enum class Form { Infix, Prefix, Function, Reduction };

struct Spelling {
  Op op;
  Form form;
  std::string_view text;
  int arity;
  int precedence = 12;  // The higher binds the tighter.
};

const Spelling* find_spelling(Op op);  // Null for leaves, reads and casts.
const Spelling* find_spelling(Form form, std::string_view text);
std::vector<std::string> spellings_of(Form form);

}  // namespace tilewright::ir
