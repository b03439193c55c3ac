#include "tests/tuner/support/scripted.h"

#include <atomic>
#include <csignal>

#include "scripted_object.h"
#include "tests/runtime/support/formulas.h"
#include "tuner/common/version.h"
#include "tuner/input/shape.h"

namespace tilewright::test {
namespace {

// For a real GPU: the behaviours up to kSkipsOne, and kSpoilsItsInput.
constexpr const char* kPtx = R"(.version 7.0
.target sm_80
.address_size 64
.visible .entry scripted(.param .u64 px, .param .u64 py, .param .u64 pn, .param .u64 pxs, .param .u64 pys,
                         .param .u64 pb) {
  .reg .u64 x, y, n, xs, ys, b, middle;
  .reg .s32 v;
  .reg .pred p;
  ld.param.u64 x, [px];  ld.param.u64 y, [py];  ld.param.u64 n, [pn];
  ld.param.u64 xs, [pxs];  ld.param.u64 ys, [pys];  ld.param.u64 b, [pb];
  setp.eq.u64 p, b, 2;
  @p mov.u64 y, 8;
  add.u64 middle, n, 1;
  shr.u64 middle, middle, 1;
next:
  setp.eq.u64 p, n, 0;
  @p ret;
  ld.volatile.global.s32 v, [x];
  min.s32 v, v, -1;
  setp.eq.u64 p, b, 1;
  @p mov.s32 v, 7;
  setp.eq.u64 p, b, 4;
  setp.eq.and.u64 p, n, middle, p;
  @!p st.volatile.global.s32 [y], v;
  setp.eq.u64 p, b, 7;
  @p st.volatile.global.s32 [x], -1000000;
  setp.eq.u64 p, b, 3;
  @p bra next;
  mad.lo.u64 x, xs, 4, x;
  mad.lo.u64 y, ys, 4, y;
  sub.u64 n, n, 1;
  bra next;
})";

[[noreturn]] void break_down(const std::string& how) {
  if (how == "abort") std::abort();
  if (how == "segfault") std::raise(SIGSEGV);
  if (how == "tool" && std::system("touch \"$TMPDIR/started\" && sleep 300") != 0) std::abort();
  for (std::atomic<unsigned> turns = 0; how == "loop";) ++turns;
  throw std::runtime_error("the script says so");
}

class Scripted final : public tuner::Candidates {
 public:
  Scripted(Script script, Target target) : script_(std::move(script)), target_(target) {}

  std::vector<Config> ranked(int level, const SizePoint& point) const override {
    if (script_.on_ranking) script_.on_ranking(level, point);
    return level == 0 ? std::vector{script_.candidates.front()} : script_.candidates;
  }
  std::vector<Config> neighbours(const Config& /*config*/, const SizePoint& /*point*/) const override { return {}; }
  double estimate(const Config& config, const SizePoint& point) const override {
    const double more = config == script_.general ? script_.general_us_per_element * static_cast<double>(point[0]) : 0;
    return 1.0 + more + (std::ranges::find(script_.candidates, config) - script_.candidates.begin());
  }
  Config general() const override { return script_.general; }
  Config complete(const Config& partial) const override { return partial; }

  Compiled compile(const Config& config, const std::stop_token& /*stop*/) const override {
    using namespace plan;
    if (config.knobs.contains("broken")) break_down(config.knobs.at("broken"));
    Launch launch{"scripted", number(1)};
    for (int tensor : {0, 1}) launch.arguments.push_back({Argument::Kind::Pointer, {tensor}});
    for (const Formula& value :
         {size(0), stride(0, 0), stride(1, 0), number(std::stoi(config.knobs.at("behaviour")))}) {
      launch.arguments.push_back({.kind = Argument::Kind::Int64, .value = value});
    }
    const int multiple = config.knobs.contains("multiple") ? std::stoi(config.knobs.at("multiple")) : 1;
    const Plan plan{{{equal(size(0) % number(multiple), number(0)), "n is round"}}, {multiple}, {}, {launch}};
    if (!target_.is_host()) return {plan, {"", kPtx}};
    return {plan, {{reinterpret_cast<const char*>(scripted_object), scripted_object_size}}};
  }

 private:
  Script script_;
  Target target_;
};

}  // namespace

Config behaving(Behaviour behaviour, const std::string& more_knobs) {
  return Config::parse("behaviour=" + std::to_string(behaviour) + "," + more_knobs);
}

Script good_script(int count) {
  Script script;
  for (int i = 1; i <= count; ++i) script.candidates.push_back(behaving(kGood, "parts=" + std::to_string(i)));
  return script;
}

tuner::CandidateSource source_for(const Script& script) {
  return [script](const Problem& problem) { return std::make_shared<Scripted>(script, problem.target); };
}

tuner::Job scripted_job(const std::string& shape, const tuner::Settings& settings, const Target& target) {
  tuner::Job job;
  job.subject.source = {{"cap.tw", "op cap(x: i32[n]) -> (y: i32[n]) { y[i] = min(x[i], -1) }"}, "cap"};
  job.problem.op = load_operator(job.subject.source);
  job.problem.sizes = tuner::checked_box(job.problem.op, tuner::parse_shape(shape));
  job.problem.target = target;
  job.compiler = tuner::compiler_version();
  return tuner::with_settings(job, settings).front();
}

void tune_script(const std::string& database, const Script& script, const std::vector<tuner::Job>& jobs) {
  const tuner::RunResult result =
      tuner::run_jobs(jobs, [&](const tuner::Job&) { return source_for(script); }, {database});
  if (result.failure) std::rethrow_exception(result.failure);
}

}  // namespace tilewright::test
