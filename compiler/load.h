// From what the user calls an operator to its IR. Every function throws UserError.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/language/language.h"

namespace tilewright {

using language::TypeBindings;

// With the type bindings, all that is needed to load the operator again, on any machine.
struct OperatorSource {
  language::Source source;
  std::string name;  // `NAME`, `NAME.grad`, `NAME.forward` or `NAME.backward`.
};

// `spec` is a built-in's name, `FILE.tw` or `FILE.tw:NAME`, and `.grad`, `.forward` or `.backward` may follow.
OperatorSource find_operator(const std::string& spec);

// The operator as it is written, of which `source` may name the gradient.
OperatorSource forward_of(const OperatorSource& source);

ir::Operator load_operator(const OperatorSource& source, const TypeBindings& types = {});
ir::Operator load_operator(const std::string& spec, const TypeBindings& types = {});

// Parses `T=bf16` or `T=bf16,G=64`; an empty text binds nothing.
TypeBindings parse_type_bindings(std::string_view text);

std::vector<std::string> builtin_names();

}  // namespace tilewright
