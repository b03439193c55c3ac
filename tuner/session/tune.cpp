#include "tuner/session/tune.h"

#include <spdlog/spdlog.h>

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

}  // namespace

RowId tune(const Job& job, const Workshop& workshop) {
  spdlog::info("tuning {} on {}", job.title(), workshop.device.model);
  Session session(job, workshop);
  session.kernels.request(session.general);
  Fallback fallback(session);
  explore(session, [&] {
    // This check can be slow. Made first, it comes out of the search's share of the budget, not on top.
    holds_without_preconditions(session, session.kernels, session.general, job.problem.sizes);
    fallback.request();
  });
  std::vector<IntervalRow> intervals = tuned_intervals(session);
  fallback.append_to(intervals);
  workshop.store.set_intervals(session.tuning, job.problem.op.sizes, intervals);

  if (const size_t errors = session.kernels.error_count(); errors > 0) {
    spdlog::warn("{} candidates did not compile. {}", errors, session.kernels.first_error());
  }
  spdlog::info("tuned {} in {:.1f} s: {}", job.title(), session.clock.seconds(), session.referee.tally());
  log_time_sheets(session);
  return session.tuning;
}

}  // namespace tilewright::tuner
