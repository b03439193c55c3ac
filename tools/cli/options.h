// Options that tilewright and tilewright-measure share. Only their two main files include this, for CLI11's sake.
#pragma once

#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include <algorithm>

#include "compiler/error.h"
#include "tuner/common/version.h"
#include "tuner/run_jobs.h"

namespace tilewright::cli {

// Adds the option for one of tuner::known_settings().
inline void add_setting(CLI::App& command, tuner::Settings& settings, const std::string& name) {
  using Kind = tuner::SettingInfo::Kind;
  const tuner::SettingInfo& info = *std::ranges::find(tuner::known_settings(), name, &tuner::SettingInfo::name);
  if (info.kind == Kind::Flag) {
    command.add_flag_callback("--" + name, [&settings, name] { settings[name] = {"true"}; }, info.help);
    return;
  }
  const auto store = [&settings, name](const std::vector<std::string>& values) {
    settings[name] = values;
    return true;
  };
  command.add_option("--" + name, store, info.help)
      ->multi_option_policy(info.kind == Kind::Repeated ? CLI::MultiOptionPolicy::TakeAll
                                                        : CLI::MultiOptionPolicy::Throw);
}

inline void add_format(CLI::App& command, std::string& format) {
  command.add_option("--format", format, "How to print the listing")->check(CLI::IsMember({"table", "json", "csv"}));
}

inline void add_devices(CLI::App& command, std::vector<int>& devices) {
  command.add_option("--devices", devices, "The GPUs to use: 0,1")->delimiter(',')->check(CLI::NonNegativeNumber);
}

inline void add_common_options(CLI::App& app) {
  app.set_version_flag("--version", tuner::compiler_version());
  app.add_flag_callback("-v,--verbose", [] { spdlog::set_level(spdlog::level::debug); }, "Log every trial");
  app.add_flag_callback("-q,--quiet", [] { spdlog::set_level(spdlog::level::warn); }, "Log warnings only");
}

// False where the user asked for help or the version, which is then printed.
inline bool parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) throw UserError(fmt::format("{}; see --help", error.what()));
    app.exit(error);
    return false;
  }
}

}  // namespace tilewright::cli
