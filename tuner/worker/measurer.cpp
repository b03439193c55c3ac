#include "tuner/worker/measurer.h"

#include <deque>

#include "compiler/ir/signature.h"
#include "runtime/error.h"
#include "runtime/plan/text.h"
#include "tuner/measure/timing.h"

namespace tilewright::tuner {
namespace {

// A device that has idled lowers its clocks.
constexpr double kIdleSeconds = 0.1;
constexpr double kWarmUpSeconds = 0.01;

}  // namespace

void Measurer::open() {
  if (rig_) return;
  const Activity activity("opening the device");
  rig_ = open_rig(device_);
}

Fixture& Measurer::prepare(Request& request) {
  open();
  const Activity activity("placing tensors");
  if (!fixtures_ || fields(subject_) != fields(request.subject)) {
    fixtures_.reset();
    subject_ = request.subject;
    const ir::Operator op = subject_.load();
    signature_ = ir::signature_of(op);
    fixtures_.emplace(*rig_, op, Inputs(op, subject_));
  }
  Fixture& fixture = fixtures_->at(request.point, request.layout);
  if (request.phase != Phase::Check) fixture.rotation();
  return fixture;
}

Reply Measurer::run(const Request& request, Fixture& fixture) {
  for (int attempt = 0;; ++attempt) {
    try {
      return measure(request, fixture);
    } catch (const runtime::Error& error) {
      const bool is_spent = !is_device_usable();
      // A failure is recorded against the kernels for good, so one that may be the driver's own has to repeat.
      if (attempt == 0 && !is_spent) continue;
      const Status status = error.status() == runtime::Status::OutOfMemory ? Status::Inapplicable : Status::Fault;
      return {std::vector(request.kernels.size(), Outcome{status, error.what()}), is_spent};
    }
  }
}

Reply Measurer::measure(const Request& request, Fixture& fixture) {
  const Activity activity("loading kernels");
  std::deque<runtime::Executable> executables;
  std::deque<Entrant> entrants;
  std::vector<const Entrant*> rivals;
  for (const KernelCode& kernel : request.kernels) {
    executables.emplace_back(rig_->device(), signature_, plan::parse_plan(kernel.plan_text, signature_), kernel.code);
    if (const std::string objection = Entrant::objection(fixture, executables.back()); !objection.empty()) {
      return {std::vector(request.kernels.size(), Outcome{Status::Inapplicable, objection})};
    }
    rivals.push_back(&entrants.emplace_back(fixture, executables.back(), request.launch));
  }
  if (entrants.empty()) return {};

  std::vector<Timing> timings;
  Outcome verdict;
  if (request.phase == Phase::Final) {
    timings = time_in_turns(rivals, request.method, request.turns);
  } else {
    const Fixture::Inspection found =
        entrants[0].check(request.phase == Phase::Check, request.kernels[0].intermediates);
    const auto& [judged, blind_spot] = found.strength;
    if (!found.mistake.empty())
      return {{{.status = Status::Wrong, .message = found.mistake, .judged = judged}}, found.wrote_outside};
    verdict = {.status = blind_spot.empty() ? Status::Ok : Status::Unchecked, .message = blind_spot, .judged = judged};
    if (request.phase == Phase::Check) return {{verdict}};
    const bool has_idled = !since_timing_ || since_timing_->seconds() > kIdleSeconds;
    timings = {time_alone(entrants[0], request.method, request.rival_us, has_idled ? kWarmUpSeconds : 0)};
  }
  since_timing_.emplace();
  Reply reply;
  for (const Timing& timing : timings)
    reply.outcomes.push_back({verdict.status, verdict.message, timing, rig_->conditions(), verdict.judged});
  return reply;
}

// A refused launch leaves the context as it was; a fault in a kernel sticks to it.
bool Measurer::is_device_usable() {
  try {
    rig_->device().synchronize();
    return true;
  } catch (const runtime::Error&) {
    return false;
  }
}

}  // namespace tilewright::tuner
