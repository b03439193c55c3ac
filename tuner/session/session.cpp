#include "tuner/session/session.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "compiler/waits.h"

namespace tilewright::tuner {
namespace {

constexpr double kSecondsBetweenLogs = 3;
constexpr double kUsualIntervals = 16;  // With few cells.

}  // namespace

Session::Session(const Job& job, const Workshop& workshop)
    : job(job),
      workshop(workshop),
      kernels(job, job.problem.sizes, workshop.source, workshop.store, workshop.pool),
      tuning(workshop.store.add_tuning(kernels.problem(), workshop.device, job.method, job.prefetch_const,
                                       job.inputs_digest)),
      general(kernels.candidates().general()),
      referee(job, tuning, workshop.store, workshop.worker, workshop.pool),
      grid(grid_over(job.problem.sizes, job.level)),
      cells(legal_cells(job)),
      next_log(kSecondsBetweenLogs) {}

double Session::seconds_left(double share) const {
  if (!job.budget) return INFINITY;
  // Each interval is checked at two new points.
  const auto searched = static_cast<double>(visited.size());
  const double share_kept = needs_a_team() ? 0.5 : 0.75;
  const double most =
      job.max_kernels == 1 ? 1 : std::max(std::min<double>(job.max_kernels, kUsualIntervals), share_kept * searched);
  const double intervals = cells.size() == 1 ? 0 : std::min(searched, most);
  const double checking = 2 * intervals * referee.seconds_per_fixture();
  return share * (*job.budget - checking) - clock.seconds();
}

double Session::seconds_for_an_extra() const { return std::clamp(job.budget.value_or(INFINITY) / 20, 0.5, 10.0); }

bool Session::is_affordable(const Kernels& of, const Config& config, const SizePoint& point) const {
  return of.candidates().estimate(config, point) <= 1e6 * seconds_for_an_extra();
}

Times Session::standings(const Cell& cell) {
  const Times all = referee.standings(kernels, cell.point);
  Times allowed = all;
  std::erase_if(allowed, [&](const auto& entry) { return !job.allows(entry.first); });
  return allowed.empty() ? all : allowed;
}

std::vector<Config> Session::request_siblings(const Config& config) {
  if (job.is_piece() || !job.wants_any_layout) return {};
  std::vector<Config> siblings = kernels.candidates().for_views(with_waits(config, {}));
  for (const Config& sibling : siblings) kernels.request(sibling);
  return siblings;
}

void Session::log_progress(std::string_view step) {
  if (clock.seconds() < next_log) return;
  next_log = clock.seconds() + std::max(kSecondsBetweenLogs, clock.seconds() / 20);
  const Times times = standings(cells.back());
  const std::string best = times.empty() ? ""
                                         : fmt::format("; best {:.2f} us at {}", best_of(times),
                                                       shape_text(job.problem.op.sizes, cells.back().point));
  spdlog::info("{}: {} at {:.0f} s, {}{}", job.problem.op.name, step, clock.seconds(), referee.tally(), best);
}

}  // namespace tilewright::tuner
