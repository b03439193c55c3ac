// The texts under which the database knows an operator and its inputs.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/operator.h"

namespace tilewright::tuner {

// Sixteen hexadecimal digits.
std::string digest(std::string_view bytes);

// What makes two operators the same.
std::string content_key(const ir::Operator& op);

// `T=f16,W=i8`
std::string types_text(const ir::Operator& op);

}  // namespace tilewright::tuner
