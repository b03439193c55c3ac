#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>

#include "tools/cli/stored_operator.h"
#include "tuner/database/table.h"
#include "tuner/measure/devices.h"
#include "tuner/measure/timing.h"

namespace tilewright::cli {
namespace {

// One database's winners, on the rig's device.
struct Contender {
  Contender(const std::string& path, const NamedOperator& named, const runtime::DispatchPolicy& policy, tuner::Rig& rig)
      : stored(open_stored(path, named, policy)),
        database(path),
        table(database, stored->overloads().front(), rig.device(), policy) {}

  std::unique_ptr<runtime::Operator> stored;
  runtime::Database database;
  runtime::DispatchTable table;
};

tuner::Value if_known(int value) { return value > 0 ? tuner::Value(int64_t{value}) : tuner::Value(); }

}  // namespace

void bench(const Arguments& arguments) {
  const NamedOperator named = find_named(arguments);
  std::vector<tuner::Job> jobs = tuner::with_settings(
      tuner::job_for_problem(named.subject, named.op, arguments.settings, arguments.devices), arguments.settings);
  std::ranges::reverse(jobs);
  const tuner::Job& job = jobs.front();
  const ir::Operator& op = job.problem.op;
  const int device = device_to_run_on(arguments, job.problem.target);
  const std::unique_ptr<tuner::Rig> rig = tuner::open_rig(device);
  const runtime::DispatchPolicy policy = dispatch_policy(arguments);
  std::deque<Contender> contenders;
  for (const std::string& path : arguments.databases) contenders.emplace_back(path, named, policy, *rig);
  const tuner::Inputs inputs(op, job.subject);
  warn_if_idle(arguments.no_overlap && device == tuner::kHost, "--no-overlap", "on the target host");
  warn_if_idle(job.prefetch_const && device == tuner::kHost, "--prefetch-const", "on the target host");
  if (!named.has_text()) {
    spdlog::warn(
        "{0} is stored without its text, so its work is not counted and random indices may be out of range; "
        "give indices by --in, or name FILE.tw:{0}",
        op.name);
  }

  const auto if_counted = [&](double rate) { return named.has_text() ? tuner::Value(rate) : tuner::Value(); };

  tuner::Table table{{"database", "operator", "shape", "method", "p20_us", "p50_us", "p80_us", "samples", "gbps",
                      "tflops", "core_mhz", "config"}};
  for (const tuner::Cell& cell : tuner::legal_cells(job)) {
    if (!cell.is_anchor) continue;
    tuner::check_fits(device, op, cell.point, tuner::kFixtureCopies);
    tuner::Fixture fixture(*rig, op, inputs.at(op, cell.point), tuner::Layout::Dense);
    std::vector<runtime::Choice> choices;
    std::deque<tuner::Entrant> entrants;
    std::vector<const tuner::Entrant*> rivals;
    for (Contender& contender : contenders) {
      choices.push_back(contender.table.choose(fixture.call(0)));
      warn_of_fallback(choices.back(), op.name);
      rivals.push_back(&entrants.emplace_back(fixture, *choices.back().executable,
                                              tuner::LaunchOptions{!arguments.no_overlap, job.prefetch_const}));
    }
    const tuner::Work work = tuner::live_work_at(op, cell.point);
    for (const tuner::Job& timed : jobs) {
      const std::vector<tuner::Timing> timings = tuner::time_in_turns(rivals, timed.method, arguments.turns);
      const tuner::Conditions conditions = rig->conditions();
      if (!conditions.disturbance.empty()) spdlog::warn("the GPU is {}, so times may be high", conditions.disturbance);
      for (size_t i = 0; i < timings.size(); ++i) {
        const auto [p20, p50, p80, samples] = timings[i];
        table.rows.push_back({arguments.databases[i], op.name, tuner::shape_text(op.sizes, cell.point),
                              tuner::text_of(timed.method), p20, p50, p80, int64_t{samples},
                              if_counted(work.bytes / p50 / 1e3), if_counted(work.flops / p50 / 1e6),
                              if_known(conditions.core_mhz), choices[i].config});
      }
    }
  }
  fmt::print("{}", tuner::format_table(table, arguments.format));
}

}  // namespace tilewright::cli
