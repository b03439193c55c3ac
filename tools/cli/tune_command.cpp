#include <spdlog/spdlog.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "compiler/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/compiler_candidates.h"
#include "tools/cli/ray.h"
#include "tuner/common/interrupts.h"
#include "tuner/common/revision.h"
#include "tuner/common/text.h"
#include "tuner/job/job_file.h"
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
    tuner::Settings settings = arguments.settings;
    settings.insert(job.settings.begin(), job.settings.end());
    std::string flags;
    for (const tuner::SettingInfo& setting : tuner::known_settings()) {
      if (setting.stage != tuner::SettingInfo::Stage::Measuring) continue;
      for (const std::string& value : tuner::values_of(settings, setting.name)) {
        const bool is_flag = setting.kind == tuner::SettingInfo::Kind::Flag;
        if (!is_flag || value == "true") flags += fmt::format(" --{}{}", setting.name, is_flag ? "" : " " + value);
      }
    }
    const std::string command =
        fmt::format("tilewright-measure {} --db {}{}", job.problem.op.name, arguments.database(), flags);
    if (flags.empty() || !commands.insert(command).second) continue;
    spdlog::warn("--compile-only stores no settings for measuring; give them again: {}", command);
  }
  if (commands.empty()) spdlog::info("measure them with: tilewright-measure --db {}", arguments.database());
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
      if (!restriction.knobs.empty()) restriction = what_applies(Space(job.problem), restriction);
    }
  }
  warn_of_idle_flags(arguments, jobs);
  warn_of_namesakes(jobs);
  const tuner::Shard shard = tuner::Shard::parse(arguments.shard);
  const tuner::Compilers compilers(std::filesystem::read_symlink("/proc/self/exe"));
  const auto sources = [&](const tuner::Job& job) { return compilers.isolate(CompilerCandidates::of, job.subject); };

  if (arguments.compile_only) {
    tuner::catch_interrupts();
    for (const tuner::Job& job : jobs)
      tuner::precompile(job, sources(job), arguments.candidate_limit(), options, shard);
    return say_how_to_measure(jobs, arguments);
  }

  // The jobs of one problem, which differ in their method, stay together.
  shard.keep_share(jobs, &tuner::Job::title);
  if (jobs.empty()) tuner::Store{options.database};  // An idle shard still leaves a file to merge.
  const tuner::Holdings holdings = tuner::holdings_before(jobs, options.database);
  if (arguments.ray.empty()) tuner::catch_interrupts();
  const tuner::RunResult result =
      arguments.ray.empty() ? tuner::run_jobs(jobs, sources, options) : tune_on_ray(jobs, arguments, options);
  tuner::conclude(result, holdings, options.database, arguments.format, explain_launches);
}

}  // namespace tilewright::cli
