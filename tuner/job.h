// What to tune, and how. The command line and job files give the same settings.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/config.h"
#include "tuner/worker/messages.h"

namespace tilewright::tuner {

struct Job {
  Subject subject;
  Problem problem;
  std::string compiler;
  std::string inputs_digest;

  int level = 2;
  bool is_exhaustive = false;
  std::vector<Config> restrictions;  // Each is searched on its own; an empty one allows everything.
  std::optional<double> budget;      // Seconds.
  int max_kernels = 12;
  bool wants_fallback = true;

  Method method = Method::Graph;
  bool prefetch_const = false;
  std::optional<double> time_limit;
  bool retries_failures = false;

  std::string title() const;
};

// Settings as the user typed them, by name. `op` is one of them; a flag's value is `true` or `false`.
using Settings = std::map<std::string, std::vector<std::string>>;

std::vector<std::string> values_of(const Settings& settings, const std::string& name);
std::string joined(const Settings& settings, const std::string& name);  // By commas.

struct SettingInfo {
  enum class Kind { Flag, Single, Repeated };
  enum class Stage { Compiling, Measuring };  // The latter are all that tilewright-measure takes.

  const char* name;
  Kind kind;
  Stage stage;
  const char* help;
};

std::span<const SettingInfo> known_settings();

// The operator, its inputs, sizes and target, checked.
Job job_for_problem(const Settings& settings);

// `job` under the remaining settings: one job for each timing method, the one to dispatch last.
std::vector<Job> with_settings(Job job, const Settings& settings);

}  // namespace tilewright::tuner
