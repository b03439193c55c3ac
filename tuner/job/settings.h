// The settings of a job as the user typed them. The command line and job files give the same ones.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace tilewright::tuner {

// By name. `op` is one of them; a flag's value is `true` or `false`.
using Settings = std::map<std::string, std::vector<std::string>>;

std::vector<std::string> values_of(const Settings& settings, const std::string& name);
std::string joined(const Settings& settings, const std::string& name);  // By commas.

struct SettingInfo {
  enum class Kind { Flag, Single, Repeated };
  // Candidates that are compiled to be measured elsewhere keep nothing of a Measuring setting.
  enum class Stage { Compiling, Both, Measuring };

  const char* name;
  Kind kind;
  Stage stage;
  const char* help;
};

std::span<const SettingInfo> known_settings();

}  // namespace tilewright::tuner
