#include "tuner/session/pace.h"

#include <algorithm>

#include "tuner/measure/timing.h"
#include "tuner/search/waits.h"

namespace tilewright::tuner {
namespace {

constexpr int kPacingTurns = 2;
constexpr double kPacingOvertime = 0.25;  // Seconds that a contest may take once the budget has gone.

Waits early_launches(Session& session, const Config& config) {
  const std::optional<plan::Plan> plan = session.kernels.plan(config);
  Waits launches;
  // In a model, a piece follows another and not itself.
  for (size_t i = session.job.is_piece() ? 1 : 0; plan && i < plan->launches.size(); ++i) {
    if (plan->launches[i].overlap) launches.insert(static_cast<int>(i) + 1);
  }
  return launches;
}

}  // namespace

Config paced(Session& session, const Config& winner) {
  const Job& job = session.job;
  const SizePoint& point = session.cells.back().point;
  const bool is_fixed = std::ranges::all_of(job.problem.sizes, &SizeRange::is_fixed);
  if (!is_fixed || job.level == 0 || job.method != Method::Graph || winner.knobs.contains(kWaitKnob)) return winner;
  Times& known = session.best_times[point];
  if (!known.contains(winner)) return winner;
  const double own = known.at(winner);

  const auto contest = [&](const std::vector<Waits>& rivals) {
    const double seconds = kPacingTurns * seconds_of_a_turn(own) * static_cast<double>(rivals.size());
    // Without time, an earlier run's contest still counts.
    const bool has_time = seconds <= std::max(session.seconds_left(1), job.is_piece() ? 0 : kPacingOvertime);
    std::map<Waits, double> times;
    std::vector<Config> configs;
    for (const Waits& waits : rivals) {
      const Config config = with_waits(winner, waits);
      if (!has_time && !session.kernels.known().contains(config)) return times;
      if (!session.referee.is_disqualified(session.kernels, config) && session.kernels.code(config))
        configs.push_back(config);
    }
    const auto timings = session.referee.contest(session.kernels, configs, point, has_time ? kPacingTurns : 0);
    for (const Waits& waits : rivals) {
      const auto found = timings.find(with_waits(winner, waits));
      if (found == timings.end()) continue;
      times[waits] = found->second.p50;
      known.try_emplace(found->first, found->second.p50);
    }
    return times;
  };
  return with_waits(winner, best_waits(early_launches(session, winner), contest));
}

}  // namespace tilewright::tuner
