#include "tuner/session/tune.h"

#include <spdlog/spdlog.h>

#include "tuner/search/cover.h"
#include "tuner/session/explore.h"
#include "tuner/session/fallback.h"
#include "tuner/session/intervals.h"

namespace tilewright::tuner {
namespace {

void log_time_sheets(const Session& session) {
  spdlog::debug("the tuner spent {}", TimeSheet::take().text());
  spdlog::debug("the worker spent {}", session.workshop.worker.take_time_sheet().text());
  spdlog::debug("{} compilers spent {:.1f} s", session.workshop.pool.thread_count(), session.kernels.compile_seconds());
}

// Where the job's own is too slow to check at the job's sizes, the one for all sizes serves, since that can be checked
// at small ones.
std::optional<RowId> general_variant(Session& session, Fallback& fallback) {
  const auto own = [&](Patience patience) -> std::optional<RowId> {
    if (!holds_without_preconditions(session, session.kernels, session.general, session.job.problem.sizes, patience))
      return std::nullopt;
    return session.kernels.id_of(session.general);
  };
  std::optional<RowId> general = own(Patience::Brief);
  if (!general) general = fallback.general();
  return general ? general : own(Patience::Full);
}

// Ends each interval with a variant without preconditions.
void add_general_variant(Session& session, Fallback& fallback, std::vector<IntervalRow>& intervals) {
  Kernels& kernels = session.kernels;
  const std::optional<RowId> general = general_variant(session, fallback);
  if (!general) {
    return spdlog::warn("{}: no variant for misaligned and strided tensors passed, so such calls will be refused{}",
                        session.job.title(), kernels.code(session.general) ? "" : ": " + kernels.first_error());
  }
  for (IntervalRow& interval : intervals) {
    if (std::ranges::count(interval.variants, *general) == 0) interval.variants.push_back(*general);
  }
}

void warn_of_sizes_not_reached(Session& session) {
  constexpr size_t kMostNamed = 4;
  std::vector<Region> missed;
  for (const Cell& cell : session.cells) {
    if (!session.visited.contains(cell.point) && session.standings(cell).empty()) missed.push_back({cell.box});
  }
  if (missed.empty()) return;
  const size_t count = missed.size();
  std::vector<std::string> shapes;
  for (const Region& region : join_regions(std::move(missed)))
    shapes.push_back(shape_text(session.job.problem.op.sizes, region.box));
  if (shapes.size() > kMostNamed) shapes.resize(kMostNamed), shapes.emplace_back("...");
  // Most pieces of a model take too little of its time to get much of its budget.
  const bool is_piece = session.job.is_piece();
  spdlog::log(
      is_piece ? spdlog::level::info : spdlog::level::warn,
      "{}: the budget ended before {} of its {} cells were timed, so {} took the winner of other sizes; run the "
      "command again{}, or raise --budget",
      session.job.title(), count, session.cells.size(), fmt::join(shapes, "; "), is_piece ? " with --retune" : "");
}

}  // namespace

RowId tune(const Job& job, const Workshop& workshop) {
  spdlog::info("tuning {} on {}{}{}", job.title(), workshop.device.model, job.note.empty() ? "" : ": ", job.note);
  Session session(job, workshop);
  if (job.wants_any_layout) session.kernels.request(session.general);
  Fallback fallback(session);
  explore(session, [&] {
    // The reference works while the first kernels compile.
    if (session.standings(session.cells.back()).empty()) session.referee.prepare(session.cells.back().point);
    // This check can be slow. Made first, it comes out of the search's share of the budget, not on top.
    if (job.wants_any_layout) holds_without_preconditions(session, session.kernels, session.general, job.problem.sizes);
    fallback.request();
  });
  std::vector<IntervalRow> intervals = tuned_intervals(session);
  if (job.wants_any_layout || !takes_every_size(session, intervals)) add_general_variant(session, fallback, intervals);
  fallback.append_to(intervals);
  workshop.store.set_intervals(session.tuning, job.problem.op.sizes, intervals);

  warn_of_sizes_not_reached(session);
  if (const size_t errors = session.kernels.error_count(); errors > 0) {
    spdlog::warn("{} candidates did not compile. {}", errors, session.kernels.first_error());
  }
  spdlog::info("tuned {} in {:.1f} s: {}", job.title(), session.clock.seconds(), session.referee.tally());
  log_time_sheets(session);
  return session.tuning;
}

}  // namespace tilewright::tuner
