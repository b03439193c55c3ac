#include <spdlog/spdlog.h>

#include <algorithm>
#include <deque>
#include <filesystem>

#include "tools/cli/bench_model.h"
#include "tools/cli/stored_operator.h"
#include "tuner/database/table.h"
#include "tuner/input/infer_sizes.h"
#include "tuner/measure/devices.h"
#include "tuner/measure/statistics.h"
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

// For each timing method, a timing for each contender.
struct Measured {
  std::vector<std::string> configs;
  std::vector<std::vector<tuner::Timing>> timings;
};

bool is_model(const runtime::StoredTuning& tuning) { return tuning.model == runtime::kAnyDevice; }

// The sizes that the weights show, and for a model those that it was last tuned for, count as if --shape gave them.
tuner::Settings with_implied_sizes(const Arguments& arguments, const ir::Operator& op,
                                   const tuner::GivenTensors& given) {
  tuner::SizeBindings sizes = tuner::parse_shape(arguments.setting("shape"));
  tuner::infer_sizes(op, given, sizes);
  if (std::filesystem::exists(arguments.database())) {
    const std::vector<runtime::StoredOperator> stored = runtime::Database(arguments.database()).read_operators(op.name);
    if (!stored.empty() && stored[0].signature.sizes == op.sizes && is_model(stored[0].tunings[0])) {
      sizes.merge(tuner::parse_shape(stored[0].tunings[0].shape));
    }
  }
  tuner::Settings settings = arguments.settings;
  settings["shape"] = {tuner::shape_text(op.sizes, tuner::bind_sizes(op.sizes, sizes))};
  return settings;
}

Measured time_kernels(std::deque<Contender>& contenders, const std::vector<tuner::Job>& jobs, tuner::Rig& rig,
                      const reference::Arguments& host, const Arguments& arguments) {
  const ir::Operator& op = jobs.front().problem.op;
  tuner::Fixture fixture(rig, op, host, tuner::Layout::Dense);
  Measured measured;
  std::deque<tuner::Entrant> entrants;
  std::vector<const tuner::Entrant*> rivals;
  for (Contender& contender : contenders) {
    const runtime::Choice choice = contender.table.choose(fixture.call(0));
    warn_of_fallback(choice, op.name);
    measured.configs.emplace_back(choice.config);
    rivals.push_back(&entrants.emplace_back(fixture, *choice.executable,
                                            tuner::LaunchOptions{!arguments.no_overlap, jobs.front().prefetch_const}));
  }
  for (const tuner::Job& job : jobs)
    measured.timings.push_back(tuner::time_in_turns(rivals, job.method, arguments.turns));
  return measured;
}

Measured time_models(const std::deque<Contender>& contenders, const std::vector<tuner::Job>& jobs, tuner::Rig& rig,
                     const DeviceArguments& tensors, const Arguments& arguments) {
  constexpr int kSamplesPerTurn = 3;
  Measured measured;
  std::deque<BoundModel> models;
  for (const Contender& contender : contenders) {
    const runtime::Choice& choice =
        models.emplace_back(*contender.stored, tensors, rig, !arguments.no_overlap).choice();
    warn_of_fallback(choice, jobs.front().problem.op.name);
    measured.configs.emplace_back(choice.config);
  }
  for (const tuner::Job& job : jobs) {
    std::vector<std::vector<double>> samples(models.size());
    for (int turn = 0; turn < arguments.turns; ++turn) {
      for (size_t i = 0; i < models.size(); ++i) {
        std::ranges::copy(models[i].time(job.method, kSamplesPerTurn), std::back_inserter(samples[i]));
      }
    }
    std::ranges::transform(samples, std::back_inserter(measured.timings.emplace_back()), tuner::summarise);
  }
  return measured;
}

tuner::Value if_known(int value) { return value > 0 ? tuner::Value(int64_t{value}) : tuner::Value(); }

}  // namespace

void bench(const Arguments& arguments) {
  const NamedOperator named = find_named(arguments);
  tuner::Inputs inputs;
  inputs.given = given_inputs(arguments, named.op);
  const tuner::Settings settings = with_implied_sizes(arguments, named.op, inputs.given);
  std::vector<tuner::Job> jobs =
      tuner::with_settings(tuner::job_for_problem(named.subject, named.op, settings, arguments.devices), settings);
  std::ranges::reverse(jobs);
  const tuner::Job& job = jobs.front();
  const ir::Operator& op = job.problem.op;
  const int device = device_to_run_on(arguments, job.problem.target);
  const std::unique_ptr<tuner::Rig> rig = tuner::open_rig(device);
  const runtime::DispatchPolicy policy = dispatch_policy(arguments);
  std::deque<Contender> contenders;
  for (const std::string& path : arguments.databases) contenders.emplace_back(path, named, policy, *rig);
  const bool has_model = std::ranges::any_of(contenders, [](const Contender& contender) {
    return std::ranges::any_of(contender.stored->overloads().front().tunings, is_model);
  });
  inputs.bounds = tuner::checked_bounds(op, job.subject);
  warn_if_idle(job.prefetch_const && has_model && device != tuner::kHost, "--prefetch-const",
               "on a model, whose bound weights are always prefetched");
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
    tuner::check_fits(device, op, cell.point, has_model ? 1 : tuner::kFixtureCopies);
    const reference::Arguments host = inputs.at(op, cell.point);
    const Measured measured = has_model
                                  ? time_models(contenders, jobs, *rig, {op, host, rig->device(), device}, arguments)
                                  : time_kernels(contenders, jobs, *rig, host, arguments);
    const tuner::Conditions conditions = rig->conditions();
    if (!conditions.disturbance.empty()) spdlog::warn("the GPU is {}, so times may be high", conditions.disturbance);
    const tuner::Work work = tuner::live_work_at(op, cell.point);
    for (size_t method = 0; method < jobs.size(); ++method) {
      for (size_t i = 0; i < contenders.size(); ++i) {
        const auto [p20, p50, p80, samples] = measured.timings[method][i];
        table.rows.push_back({arguments.databases[i], op.name, tuner::shape_text(op.sizes, cell.point),
                              tuner::text_of(jobs[method].method), p20, p50, p80, int64_t{samples},
                              if_counted(work.bytes / p50 / 1e3), if_counted(work.flops / p50 / 1e6),
                              if_known(conditions.core_mhz), measured.configs[i]});
      }
    }
  }
  fmt::print("{}", tuner::format_table(table, arguments.format));
}

}  // namespace tilewright::cli
