#include <spdlog/spdlog.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "compiler/error.h"
#include "compiler/model/cut.h"
#include "tools/cli/commands.h"
#include "tools/cli/compiler_candidates.h"
#include "tools/cli/ray.h"
#include "tuner/common/interrupts.h"
#include "tuner/common/revision.h"
#include "tuner/common/stopwatch.h"
#include "tuner/common/text.h"
#include "tuner/job/job_file.h"
#include "tuner/model/models.h"
#include "tuner/precompile.h"
#include "tuner/worker/compilers.h"
#include "tuner/worker/serve_compiler.h"

namespace tilewright::cli {
namespace {

bool is_job_file(const std::string& path) {
  return strcasecmp(std::filesystem::path(path).extension().c_str(), ".toml") == 0;
}

void warn_of_idle_flags(const Arguments& arguments, const std::vector<tuner::Job>& jobs) {
  const bool on_ray = !arguments.ray.empty();
  const bool measures_elsewhere = on_ray || arguments.compile_only;
  const bool is_host = std::ranges::all_of(jobs, [](const tuner::Job& job) { return job.problem.target.is_host(); });
  warn_if_idle(arguments.limit && !measures_elsewhere, "--limit", "without --compile-only or --ray");
  warn_if_idle(arguments.limit && std::ranges::all_of(jobs, &tuner::Job::is_exhaustive), "--limit",
               "with --exhaustive");
  warn_if_idle(!arguments.devices.empty() && measures_elsewhere && (is_host || arguments.settings.contains("target")),
               "--devices", "with --compile-only or --ray, except to choose the target");
  warn_if_idle(arguments.compile_threads > 0 && on_ray, "--threads", "with --ray");
  warn_if_idle(!arguments.format.empty() && arguments.compile_only, "--format", "with --compile-only");
  warn_if_idle(!arguments.gpu_model.empty() && is_host, "--gpu-model", "on the target host");
  const auto is_cut = [](const tuner::Job& job) { return tuner::is_to_be_cut(job.problem.op, job.settings); };
  warn_if_idle(arguments.settings.contains("retune") && std::ranges::none_of(jobs, is_cut), "--retune",
               "on an operator that is not cut, whose search always goes on");
  warn_if_idle(arguments.settings.contains("contiguous") && measures_elsewhere, "--contiguous",
               "with --compile-only or --ray");
  warn_if_idle(arguments.settings.contains("no-fallback") && std::ranges::all_of(jobs, is_cut), "--no-fallback",
               "on a model, which has none");
  warn_if_idle(std::ranges::any_of(jobs, &tuner::Job::prefetch_const) && is_host, "--prefetch-const",
               "on the target host");
}

// Before any time is spent on the first, which the second would replace.
void warn_of_namesakes(const std::vector<tuner::Job>& jobs) {
  std::map<std::string, std::pair<const OperatorSource*, std::string>> latest;  // With its revision, by name.
  for (const tuner::Job& job : jobs) {
    const OperatorSource& source = job.subject.source;
    const std::string name = forward_of(source).name;
    auto& [earlier, earlier_revision] = latest[name];
    if (earlier && earlier->source.text == source.source.text) continue;
    const std::string revision = tuner::revision_of(source);
    if (earlier && revision != earlier_revision) {
      spdlog::warn("{} and {} define different operators called {}, and a database serves only one; rename the other",
                   earlier->source.path, source.source.path, name);
    }
    latest[name] = {&source, revision};
  }
}

// The candidates are stored without the settings for measuring them.
void say_how_to_measure(const std::vector<tuner::Job>& jobs, const Arguments& arguments) {
  std::set<std::string> commands;
  for (const tuner::Job& job : jobs) {
    tuner::Settings settings = job.settings;
    if (arguments.settings.contains("budget")) settings["budget"] = {arguments.setting("budget")};
    std::string flags;
    for (const tuner::SettingInfo& setting : tuner::known_settings()) {
      if (setting.stage != tuner::SettingInfo::Stage::Measuring) continue;
      for (const std::string& value : tuner::values_of(settings, setting.name)) {
        const bool is_flag = setting.kind == tuner::SettingInfo::Kind::Flag;
        if (!is_flag || value == "true") flags += fmt::format(" --{}{}", setting.name, is_flag ? "" : " " + value);
      }
    }
    const bool is_like_others = job.is_piece() && job.inputs_digest.empty();
    const std::string command = fmt::format(
        "tilewright-measure{} --db {}{}", is_like_others ? "" : " " + job.problem.op.name, arguments.database(), flags);
    if (flags.empty() || !commands.insert(command).second) continue;
    spdlog::warn("--compile-only stores no settings for measuring; give them again: {}", command);
  }
  if (commands.empty()) spdlog::info("measure them with: tilewright-measure --db {}", arguments.database());
}

tuner::RunResult together(tuner::RunResult first, const tuner::RunResult& second) {
  first.tunings.insert(first.tunings.end(), second.tunings.begin(), second.tunings.end());
  if (!first.failure) first.failure = second.failure;
  return first;
}

// A model has the claim of one job on the budget.
tuner::RunResult tune_here(const std::vector<tuner::Job>& jobs, tuner::Models& models,
                           const tuner::HeadStart::Sources& sources, tuner::RunOptions options) {
  const tuner::Stopwatch clock;
  tuner::RunOptions of_jobs = options;
  if (options.budget && models.count() > 0)
    *of_jobs.budget *= static_cast<double>(jobs.size()) / static_cast<double>(jobs.size() + models.count());
  const tuner::RunResult result = tuner::run_jobs(jobs, sources, of_jobs);
  if (options.budget) options.budget = std::max(*options.budget - clock.seconds(), 0.0);
  return together(result, models.tune(sources, options));
}

tuner::RunResult tune_on_cluster(const std::vector<tuner::Job>& jobs, tuner::Models& models,
                                 const tuner::HeadStart::Sources& sources, const Arguments& arguments,
                                 const tuner::RunOptions& options) {
  const auto run = [&](const std::vector<tuner::Job>& some, const tuner::RunOptions& within) {
    return some.empty() ? tuner::RunResult() : tune_on_ray(some, arguments, within);
  };
  const tuner::RunResult result = run(jobs, options);
  return together(result, models.tune_elsewhere(run, arguments.gpu_model, sources, options));
}

}  // namespace

void serve_compiler(const std::string& scratch_folder) {
  tuner::serve_compiler(CompilerCandidates::of, scratch_folder);
}

void tune(const Arguments& arguments) {
  tuner::RunOptions options{arguments.database(), arguments.devices, arguments.compile_threads};
  tuner::Settings settings = arguments.settings;
  if (settings.erase("budget") > 0) options.budget = tuner::parse_duration(arguments.setting("budget"), "--budget");

  std::vector<tuner::Job> jobs;
  if (const std::string op = arguments.setting("op"); is_job_file(op)) {
    settings.erase("op");
    jobs = tuner::read_job_file(op, settings, arguments.devices);
  } else {
    jobs = tuner::with_settings(tuner::job_for_problem(settings, arguments.devices), settings);
  }
  for (tuner::Job& job : jobs) {
    for (Config& restriction : job.restrictions) {
      if (restriction.knobs.empty() || tuner::is_to_be_cut(job.problem.op, job.settings)) continue;
      restriction = what_applies(Space(job.problem), restriction);
    }
  }
  warn_of_idle_flags(arguments, jobs);
  warn_of_namesakes(jobs);
  const tuner::Shard shard = tuner::Shard::parse(arguments.shard);
  const tuner::Compilers compilers(std::filesystem::read_symlink("/proc/self/exe"));
  const auto sources = [&](const tuner::Job& job) { return compilers.isolate(CompilerCandidates::of, job.subject); };

  const tuner::Holdings holdings = tuner::holdings_before(jobs, options.database);
  tuner::Models models(jobs, model::cut);
  if (arguments.ray.empty()) tuner::catch_interrupts();

  if (arguments.compile_only) {
    std::ranges::move(models.piece_jobs(), std::back_inserter(jobs));
    for (const tuner::Job& job : jobs)
      tuner::precompile(job, sources(job), arguments.candidate_limit(), options, shard);
    models.store(options.database, true);
    return say_how_to_measure(jobs, arguments);
  }

  // The jobs of one problem, which differ in their method, stay together.
  shard.keep_share(jobs, &tuner::Job::title);
  models.keep_share(shard);
  if (jobs.empty()) tuner::Store{options.database};  // An idle shard still leaves a file to merge.
  const tuner::RunResult result = arguments.ray.empty() ? tune_here(jobs, models, sources, options)
                                                        : tune_on_cluster(jobs, models, sources, arguments, options);
  models.store(options.database, shard.count > 1);
  tuner::conclude(result, holdings, options.database, arguments.format, explain_launches);
}

}  // namespace tilewright::cli
