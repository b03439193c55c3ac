#include "tuner/measure/timing.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "tuner/common/stopwatch.h"
#include "tuner/common/time_limit.h"
#include "tuner/common/time_sheet.h"
#include "tuner/measure/statistics.h"

namespace tilewright::tuner {
namespace {

constexpr double kCallsPerPass = 24;
constexpr double kSlowCallSeconds = 0.02;  // Next to this, launching and caches are nothing.
constexpr double kSearchPassSeconds = 1.5e-3;
constexpr double kFinalPassSeconds = 4e-3;
constexpr double kFinalWarmUpSeconds = 0.03;
constexpr double kMaxSecondsPerEntrant = 1.5;
constexpr int kPassesPerTurn = 3;

// How slow one call must be to show that its kernel is lost.
struct Loss {
  double least_us;
  double least_ratio;  // To the rival's time.

  bool is_shown_by(double us, double rival_us) const {
    return rival_us > 0 && us > std::max(least_us, least_ratio * rival_us);
  }
};
constexpr Loss kLossByFirstCall{2e5, 3};  // Loading code or a busy CPU can delay it.
constexpr Loss kLossByLaterCall{1e3, 8};  // A GPU that has idled may run at a fraction of its clock.

double seconds_of_one_call(const Entrant& entrant, int copy) {
  const TimeLimit limit(entrant.time_limit());
  return entrant.fixture().rig().time([&] { entrant.launch(copy); }, 1)[0] / 1e6;
}

// A pass is a run of calls through the rotating copies: one sample by graph, or one for each call otherwise.
class Sampler {
 public:
  Sampler(const Entrant& entrant, Method method, double pass_seconds)
      : entrant_(entrant), rig_(entrant.fixture().rig()), method_(method), copies_(entrant.fixture().rotation()) {
    const Activity activity("recording graphs");
    call_seconds_ = entrant.checked_call_seconds();
    if (call_seconds_ == 0) call_seconds_ = time_one_call();  // A first call also loads the code.
    if (call_seconds_ < kSlowCallSeconds) call_seconds_ = time_one_call();

    // Whole rotations, so that no copy comes round again early.
    const double wanted = std::clamp(pass_seconds / std::max(call_seconds_, 1e-9), 1.0, kCallsPerPass);
    const int rotation = call_seconds_ * copies_ < kSlowCallSeconds ? copies_ : 1;
    calls_ = std::max(1, static_cast<int>(std::lround(wanted / rotation))) * rotation;
    const Task pass = [this] {
      for (int call = 0; call < calls_; ++call) launch_next();
    };
    pass_ = method == Method::Graph ? rig_.record(pass) : pass;
  }
  Sampler(const Sampler&) = delete;

  const std::vector<double>& samples() const { return samples_; }
  int samples_per_pass() const { return method_ == Method::Graph ? 1 : calls_; }
  bool is_slow() const { return call_seconds_ >= kSlowCallSeconds; }

  void warm_up(double seconds) {
    for (const Stopwatch watch; !is_slow() && watch.seconds() < seconds;) {
      const TimeLimit limit(limit_for(1));
      pass_();
      rig_.device().synchronize();
    }
  }

  void sample(int passes) {
    if (is_slow()) passes = 1;
    const TimeLimit limit(limit_for(passes + 1));
    entrant_.fixture().undo_drift();
    // An untimed pass keeps the device busy while the timed ones are queued, and evicts what a rival left cached.
    if (!is_slow()) pass_();
    if (method_ == Method::Graph) {
      for (double pass : rig_.time(pass_, passes)) samples_.push_back(pass / calls_);
    } else if (method_ == Method::Events) {
      for (double call : rig_.time([this] { launch_next(); }, passes * calls_)) samples_.push_back(call);
    } else {
      rig_.device().synchronize();
      for (int call = 0; call < passes * calls_; ++call) {
        const Stopwatch watch;
        launch_next();
        rig_.device().synchronize();
        samples_.push_back(watch.seconds() * 1e6);
      }
    }
  }

  // Single passes of all of them by turns, with no wait between, so that even a quick change of clocks treats all
  // alike.
  static void sample_together(const std::vector<Sampler*>& order) {
    const Sampler& last = *order.back();
    double limit = 0;
    for (const Sampler* sampler : order) limit += sampler->limit_for(kPassesPerTurn + 1) / kPassesPerTurn;
    const TimeLimit guard(limit);
    last.pass_();
    size_t next = 0;
    const std::vector<double> passes = last.rig_.time([&] { order[next++]->pass_(); }, static_cast<int>(order.size()));
    for (size_t i = 0; i < order.size(); ++i) order[i]->samples_.push_back(passes[i] / order[i]->calls_);
  }

  // A pass through whole rotations finds nothing cached, whichever came before it.
  bool can_share_a_turn() const {
    return method_ == Method::Graph && !is_slow() && calls_ % copies_ == 0 && !entrant_.fixture().drifts();
  }

 private:
  int take_copy() { return std::exchange(next_copy_, (next_copy_ + 1) % copies_); }
  void launch_next() { entrant_.launch(take_copy()); }
  double time_one_call() { return seconds_of_one_call(entrant_, take_copy()); }

  double limit_for(int passes) const {
    return entrant_.time_limit() > 0 ? entrant_.time_limit() + 4 * call_seconds_ * calls_ * passes : 0;
  }

  const Entrant& entrant_;
  Rig& rig_;
  Method method_;
  int copies_;
  int next_copy_ = 0;
  double call_seconds_ = 0;
  int calls_ = 1;
  Task pass_;
  std::vector<double> samples_;
};

}  // namespace

Timing time_alone(const Entrant& entrant, Method method, double rival_us, double warm_up_seconds) {
  const Activity activity("timing");
  const double checked_us = entrant.checked_call_seconds() * 1e6;
  if (kLossByFirstCall.is_shown_by(checked_us, rival_us)) return summarise({checked_us});
  if (kLossByLaterCall.is_shown_by(checked_us, rival_us)) {
    const double again_us = seconds_of_one_call(entrant, 0) * 1e6;
    if (kLossByLaterCall.is_shown_by(again_us, rival_us)) return summarise({again_us});
  }

  Sampler sampler(entrant, method, kSearchPassSeconds);
  sampler.warm_up(warm_up_seconds);
  StoppingRule rule{rival_us};
  rule.min_samples *= sampler.samples_per_pass();
  rule.max_samples *= sampler.samples_per_pass();
  for (const Stopwatch watch; !rule.is_met(sampler.samples(), watch.seconds());) {
    sampler.sample(sampler.samples().empty() ? 2 : 4);
  }
  return summarise(sampler.samples());
}

std::vector<Timing> time_in_turns(const std::vector<const Entrant*>& entrants, Method method, int turns) {
  const Activity activity("timing in turns");
  std::deque<Sampler> samplers;
  for (const Entrant* entrant : entrants) samplers.emplace_back(*entrant, method, kFinalPassSeconds);
  const auto count = static_cast<double>(samplers.size());
  for (Sampler& sampler : samplers) sampler.warm_up(kFinalWarmUpSeconds / count);
  const bool are_together = std::ranges::all_of(samplers, &Sampler::can_share_a_turn);
  const Stopwatch watch;
  for (int turn = 0; turn < turns && watch.seconds() < kMaxSecondsPerEntrant * count; ++turn) {
    std::vector<Sampler*> order;
    for (int pass = 0; pass < (are_together ? kPassesPerTurn : 1); ++pass) {
      // Nobody always follows the same rival.
      for (size_t i = 0; i < samplers.size(); ++i) {
        order.push_back(&samplers[(turn + pass) % 2 == 0 ? i : samplers.size() - 1 - i]);
      }
    }
    if (are_together) {
      Sampler::sample_together(order);
    } else {
      for (Sampler* sampler : order) sampler->sample(kPassesPerTurn);
    }
  }
  std::vector<Timing> timings;
  for (const Sampler& sampler : samplers) timings.push_back(summarise(sampler.samples()));
  return timings;
}

double seconds_of_a_turn(double microseconds) {
  const double call = std::max(microseconds, 1.0) / 1e6;
  if (call >= kSlowCallSeconds) return call;
  return (kPassesPerTurn + 1) * std::max(call, std::min(kCallsPerPass * call, kFinalPassSeconds));
}

}  // namespace tilewright::tuner
