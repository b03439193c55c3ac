#include "compiler/config.h"

#include <fmt/format.h>

#include <sstream>

#include "compiler/error.h"

namespace tilewright {
namespace {

std::string trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

}  // namespace

Config Config::parse(const std::string& text) {
  Config config;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    if (trimmed(item).empty()) continue;
    const size_t equals = item.find('=');
    const std::string name = trimmed(item.substr(0, equals));
    const std::string value = equals == std::string::npos ? "" : trimmed(item.substr(equals + 1));
    if (name.empty() || value.empty()) {
      throw UserError(fmt::format("--config: '{}' is not a setting; write KNOB=VALUE, as in parts=4", trimmed(item)));
    }
    if (!config.knobs.emplace(name, value).second) {
      throw UserError(fmt::format("--config: '{}' is set twice; keep one of them", name));
    }
  }
  return config;
}

Config Config::with(const std::string& knob, const std::string& value) const {
  Config changed = *this;
  changed.knobs[knob] = value;
  return changed;
}

std::string Config::text() const {
  std::string text;
  for (const auto& [name, value] : knobs) text.append(text.empty() ? "" : ",").append(name).append("=").append(value);
  return text;
}

}  // namespace tilewright
