#include <spdlog/spdlog.h>
#include <strings.h>

#include <filesystem>

#include "compiler/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/compiler_candidates.h"
#include "tools/cli/ray.h"
#include "tuner/common/interrupts.h"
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
  for (const tuner::Job& job : jobs) {
    for (const Config& restriction : job.restrictions) {
      if (!restriction.knobs.empty()) Space(job.problem).complete(restriction);  // Refuses unknown knobs.
    }
  }
  const tuner::Shard shard = tuner::Shard::parse(arguments.shard);
  const tuner::Compilers compilers(std::filesystem::read_symlink("/proc/self/exe"));
  const auto sources = [&](const tuner::Job& job) { return compilers.isolate(CompilerCandidates::of, job.subject); };

  if (arguments.compile_only) {
    tuner::catch_interrupts();
    for (const tuner::Job& job : jobs) tuner::precompile(job, sources(job), arguments.limit, options, shard);
    spdlog::info("measure them with: tilewright-measure --db {}", options.database);
    return;
  }

  // The jobs of one problem, which differ in their method, stay together.
  shard.keep_share(jobs, &tuner::Job::title);
  if (jobs.empty()) tuner::Store{options.database};  // An idle shard still leaves a file to merge.
  if (!arguments.ray.empty())
    return tuner::conclude(tune_on_ray(jobs, arguments, options), options.database, arguments.format);
  tuner::catch_interrupts();
  tuner::conclude(tuner::run_jobs(jobs, sources, options), options.database, arguments.format);
}

}  // namespace tilewright::cli
