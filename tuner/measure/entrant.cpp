#include "tuner/measure/entrant.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "tuner/common/stopwatch.h"
#include "tuner/common/time_limit.h"
#include "tuner/common/time_sheet.h"
#include "tuner/common/work.h"

namespace tilewright::tuner {
namespace {

// Of intermediates, for one check. The larger limit is for a winner that cannot be checked without them.
constexpr double kMostBytesFetched = 0x1p28;
constexpr double kMostBytesFetchedInNeed = 0x1p32;

// The smallest ones.
std::vector<Intermediate> within(double most_bytes, std::span<const Intermediate> all, const Fixture& fixture) {
  const std::span<const int64_t> sizes = fixture.call(0).sizes;
  std::multimap<double, Intermediate> by_bytes;
  for (const Intermediate& next : all) {
    const int bytes = unit_bytes(next.rounded_to.value_or(fixture.op().tensors.at(next.tensor).type));
    by_bytes.emplace(bytes * element_count(fixture.op(), next.tensor, {sizes.begin(), sizes.end()}), next);
  }
  std::vector<Intermediate> kept;
  for (const auto& [bytes, next] : by_bytes) {
    most_bytes -= bytes;
    if (most_bytes >= 0) kept.push_back(next);
  }
  return kept;
}

}  // namespace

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

void Entrant::reset(uint8_t poison) {
  runtime::Device& device = fixture_.rig().device();
  fixture_.reset(poison);
  if (workspace_) device.fill(workspace_.get(), poison, workspace_bytes_ + 2 * kGuardBytes, fixture_.rig().stream());
  device.synchronize();
}

void Entrant::run() {
  const TimeLimit limit(options_.time_limit);
  const Stopwatch watch;
  launch(Fixture::kChecked);
  fixture_.rig().device().synchronize();
  checked_call_seconds_ = watch.seconds();
}

// Each is fetched before a later launch can take its place.
std::map<int, reference::HostTensor> Entrant::run_in_steps(std::vector<Intermediate> intermediates) {
  const runtime::Call checked = call(Fixture::kChecked);
  const plan::Plan& plan = executable_.plan();
  runtime::Device& device = fixture_.rig().device();
  size_t done = 0;
  const auto run_to = [&](size_t end) {
    const TimeLimit limit(options_.time_limit);
    executable_.launch(checked, std::exchange(done, end), end);
    device.synchronize();
  };
  std::map<int, reference::HostTensor> values;
  std::ranges::sort(intermediates, {}, &Intermediate::launch);
  for (const auto& [tensor, launch, argument, rounded_to] : intermediates) {
    const plan::Formula& offset = plan.launches.at(launch).arguments.at(argument).pointer.byte_offset;
    run_to(launch + 1);
    const ElementType type = rounded_to.value_or(fixture_.op().tensors.at(tensor).type);
    reference::HostTensor& value = values[tensor] = {type, ir::shape_at(fixture_.op(), tensor, checked.sizes)};
    if (value.byte_count() == 0) continue;
    const plan::Bindings bindings{checked.sizes, checked.operands, executable_.resident_clusters(launch)};
    device.download(value.data(), workspace_.get() + kGuardBytes + evaluate(offset, bindings), value.byte_count());
  }
  run_to(plan.launches.size());
  return values;
}

Fixture::Inspection Entrant::run_and_inspect(uint8_t poison, bool thorough) {
  const Activity activity("running checked calls");
  runtime::Device& device = fixture_.rig().device();
  reset(poison);
  run();
  if (workspace_ && !(is_guard_intact(device, workspace_.get(), poison) &&
                      is_guard_intact(device, workspace_.get() + kGuardBytes + workspace_bytes_, poison))) {
    return {"it wrote outside its workspace", true, {}};
  }
  return fixture_.inspect(fixture_.examiner().expectation(), thorough);
}

Fixture::Inspection Entrant::check_results(bool thorough) {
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

Fixture::Inspection Entrant::check_steps(const std::vector<Intermediate>& intermediates, bool thorough) {
  const Activity activity("running checked calls in steps");
  reset(kPoison);
  const std::map<int, reference::HostTensor> values = run_in_steps(intermediates);
  const reference::Expectation expectation = fixture_.examiner().expect_steps(values, thorough);
  // Launches that overlap may race, and only a whole call shows that.
  if (options_.is_repeatable) {
    reset(kPoison);
    run();
  }
  Fixture::Inspection found = fixture_.inspect(expectation, thorough);
  for (auto expected = expectation.rbegin(); expected != expectation.rend(); ++expected) {
    if (!values.contains(expected->parameter)) continue;
    const reference::Comparison comparison = reference::compare(*expected, values.at(expected->parameter));
    if (!comparison.passed()) found.mistake = comparison.message;
  }
  found.strength = reference::strength_of(expectation);
  return found;
}

Fixture::Inspection Entrant::check(bool thorough, std::span<const Intermediate> intermediates) {
  Fixture::Inspection whole = check_results(thorough);
  whole.strength = fixture_.examiner().strength();
  const bool is_blind = !whole.strength.blind_spot.empty();
  const std::vector<Intermediate> fetched =
      within(thorough && is_blind ? kMostBytesFetchedInNeed : kMostBytesFetched, intermediates, fixture_);
  if (!whole.mistake.empty() || fetched.empty() || !(thorough || is_blind)) return whole;
  Fixture::Inspection steps = check_steps(fetched, thorough);
  steps.strength.judged = std::max(steps.strength.judged, whole.strength.judged);
  if (!is_blind) steps.strength.blind_spot.clear();
  return steps;
}

}  // namespace tilewright::tuner
