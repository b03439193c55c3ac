// A kernel on trial, and what is learnt by running it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/compiled.h"

namespace tilewright::tuner {

enum class Method { Graph, Events, Wall };
// Unchecked: nothing was seen to be wrong, but the check could not have told a wrong kernel.
enum class Status { Ok, Unchecked, Inapplicable, Wrong, Fault, Timeout };
enum class Phase { Search, Final, Check };

constexpr auto names_of(Method) { return std::to_array<std::string_view>({"graph", "events", "wall"}); }
constexpr auto names_of(Phase) { return std::to_array<std::string_view>({"search", "final", "check"}); }
constexpr auto names_of(Status) {
  return std::to_array<std::string_view>({"ok", "unchecked", "inapplicable", "wrong", "fault", "timeout"});
}

template <class Enum>
std::string text_of(Enum value) {
  return std::string(names_of(value)[static_cast<size_t>(value)]);
}

template <class Enum>
std::optional<Enum> named(std::string_view name) {
  const auto names = names_of(Enum{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

// A kernel that has failed anywhere is trusted nowhere.
constexpr bool is_failure(Status status) { return status > Status::Inapplicable; }

// As it is stored, and as it travels between processes.
struct KernelCode {
  std::string plan_text;
  plan::Code code;
  std::vector<Intermediate> intermediates;
};

// Microseconds for one call.
struct Timing {
  double p20 = 0;
  double p50 = 0;
  double p80 = 0;
  int samples = 0;  // 0 where the kernel was not timed.
};

// The device's state while it was measuring.
struct Conditions {
  int core_mhz = 0;  // 0 where unknown.
  int memory_mhz = 0;
  std::string disturbance;  // Empty where there was none.
};

struct Outcome {
  Status status = Status::Ok;
  std::string message;
  Timing timing;
  Conditions conditions;
  std::optional<int64_t> judged;  // The elements that the check could have told from wrong ones.

  bool passed() const { return status == Status::Ok || status == Status::Unchecked; }
  bool disqualifies() const { return is_failure(status); }
};

// What the database records of a model of device.
struct DeviceModel {
  std::string target;
  std::string model;
  int processors = 0;
  int64_t cache_bytes = 0;  // Of the last level.
  double peak_gbps = 0;     // 0 where unknown.
  double peak_tflops = 0;
};

}  // namespace tilewright::tuner
