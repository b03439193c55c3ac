#include "tuner/common/keys.h"

#include <fmt/format.h>

#include "compiler/ir/printer.h"
#include "runtime/plan/checksum.h"

namespace tilewright::tuner {

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", static_cast<uint64_t>(plan::checksum({bytes})));
}

std::string content_key(const ir::Operator& op) { return digest(ir::to_string(op)); }

std::string types_text(const ir::Operator& op) {
  std::string text;
  for (const auto& [name, type] : op.type_arguments) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", name, name_of(type));
  }
  for (const auto& [name, value] : op.constant_arguments)
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", name, value);
  return text;
}

}  // namespace tilewright::tuner
