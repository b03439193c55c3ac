#include "runtime/dispatch/kinship.h"

#include <cstdlib>

namespace tilewright::runtime {
namespace {

int capability_of(const std::string& target) {
  return target.starts_with("sm_") ? static_cast<int>(std::strtol(target.c_str() + 3, nullptr, 10)) : 0;
}

// The level of instructions that a CPU's model ends with. Host code needs that of the CPU it was tuned on.
int x86_level_of(const std::string& model) {
  constexpr std::string_view kMark = "(x86-64-v";
  const size_t mark = model.rfind(kMark);
  return mark == std::string::npos ? 0 : model[mark + kMark.size()] - '0';
}

}  // namespace

Kinship kinship(const StoredTuning& tuning, const DeviceInfo& device) {
  if (tuning.model == kAnyDevice) {
    return (capability_of(tuning.target) == 0) == device.is_host() ? Kinship::SameModel : Kinship::Unrelated;
  }
  if (x86_level_of(tuning.model) > x86_level_of(device.model)) return Kinship::Unrelated;
  if (capability_of(tuning.device_target) == device.capability) {
    return tuning.model == device.model ? Kinship::SameModel : Kinship::SameArchitecture;
  }
  const int needed = capability_of(tuning.target);
  // A target such as sm_90a uses instructions that later cards lack.
  const bool runs = tuning.target.ends_with('a') ? needed == device.capability : needed <= device.capability;
  return needed > 0 && runs ? Kinship::RunsItsPtx : Kinship::Unrelated;
}

}  // namespace tilewright::runtime
