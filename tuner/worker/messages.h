// What the tuner and its worker say to each other. A request is complete in itself, so any new worker can serve it.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "tuner/common/time_sheet.h"
#include "tuner/input/subject.h"
#include "tuner/measure/entrant.h"

namespace tilewright::tuner {

struct Request {
  Subject subject;
  SizePoint point;
  Layout layout = Layout::Dense;
  // Search checks one kernel and times it, Check checks one thoroughly, and Final times several in turns.
  Phase phase = Phase::Search;
  std::vector<KernelCode> kernels;  // With none, the point's fixture is made ready and nothing more.
  Method method = Method::Graph;
  LaunchOptions launch;
  double rival_us = 0;
  int turns = 0;
};

// On the worker's time sheet, what it does only once begins with this.
inline constexpr std::string_view kOpening = "opening";

// The first answer, before any kernel runs: a failure until then is no candidate's fault.
struct Readiness {
  enum class Blame { Unknown, User, Device };

  std::string error;
  Blame blame = Blame::Unknown;
};

struct Reply {
  std::vector<Outcome> outcomes;  // One for each kernel.
  bool is_spent = false;          // The worker's context or memory can no longer be trusted.
  TimeSheet sheet;
};

// The members that travel, for `Channel`. Types without strings or vectors travel as their bytes.
inline auto fields(Subject& s) {
  return std::tie(s.source.source.path, s.source.source.text, s.source.name, s.types, s.inputs, s.bounds);
}
inline auto fields(KernelCode& k) { return std::tie(k.plan_text, k.code.binary, k.code.ptx, k.intermediates); }
inline auto fields(Request& r) {
  return std::tie(r.subject, r.point, r.layout, r.phase, r.kernels, r.method, r.launch, r.rival_us, r.turns);
}
inline auto fields(Readiness& r) { return std::tie(r.error, r.blame); }
inline auto fields(Conditions& c) { return std::tie(c.core_mhz, c.memory_mhz, c.disturbance); }
inline auto fields(Outcome& o) { return std::tie(o.status, o.message, o.timing, o.conditions, o.judged); }
inline auto fields(TimeSheet::Line& l) { return std::tie(l.activity, l.seconds, l.count); }
inline auto fields(Reply& r) { return std::tie(r.outcomes, r.is_spent, r.sheet.lines); }

}  // namespace tilewright::tuner
