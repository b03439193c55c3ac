#include "tuner/measure/entrant.h"

#include <fmt/format.h>

#include "tuner/common/stopwatch.h"
#include "tuner/common/time_limit.h"
#include "tuner/common/time_sheet.h"

namespace tilewright::tuner {

Entrant::Entrant(Fixture& fixture, const runtime::Executable& executable, const LaunchOptions& options)
    : fixture_(fixture), executable_(executable), options_(options) {
  workspace_bytes_ = executable.workspace_bytes(call(0));
  if (workspace_bytes_ > 0) workspace_ = fixture.rig().device().allocate(workspace_bytes_ + 2 * kGuardBytes);
}

std::string Entrant::objection(const Fixture& fixture, const runtime::Executable& executable) {
  const plan::Condition* broken = executable.broken_precondition(fixture.call(0));
  return broken ? "a precondition fails: " + broken->message : "";
}

runtime::Call Entrant::call(int copy) const {
  runtime::Call call = fixture_.call(copy);
  call.workspace = workspace_ ? workspace_.get() + kGuardBytes : nullptr;
  call.overlap = options_.overlap;
  call.prefetch_const = options_.prefetch_const;
  return call;
}

void Entrant::launch(int copy) const { executable_.launch(call(copy)); }

Fixture::Inspection Entrant::run_and_inspect(uint8_t poison, bool thorough) {
  const Activity activity("running checked calls");
  runtime::Device& device = fixture_.rig().device();
  fixture_.reset(poison);
  if (workspace_) device.fill(workspace_.get(), poison, workspace_bytes_ + 2 * kGuardBytes, fixture_.rig().stream());
  device.synchronize();
  {
    const TimeLimit limit(options_.time_limit);
    const Stopwatch watch;
    launch(0);
    device.synchronize();
    checked_call_seconds_ = watch.seconds();
  }
  if (workspace_ && !(is_guard_intact(device, workspace_.get(), poison) &&
                      is_guard_intact(device, workspace_.get() + kGuardBytes + workspace_bytes_, poison))) {
    return {"it wrote outside its workspace", true, {}};
  }
  return fixture_.inspect(thorough);
}

Fixture::Inspection Entrant::check(bool thorough) {
  Fixture::Inspection first = run_and_inspect(kPoison, thorough);
  if (!first.mistake.empty() || first.poisoned.empty()) return first;

  // The poison may be the right answer, as -1 can be. It cannot be so for two different poisons.
  constexpr uint8_t kOtherPoison = 0x5a;
  Fixture::Inspection second = run_and_inspect(kOtherPoison, thorough);
  for (const auto& [name, poisoned] : second.poisoned) {
    const std::vector<bool>& before = first.poisoned[name];
    for (size_t unit = 0; unit < before.size(); ++unit) {
      if (before[unit] && poisoned[unit]) return {fmt::format("it left element {} of '{}' unwritten", unit, name)};
    }
  }
  return second;
}

}  // namespace tilewright::tuner
