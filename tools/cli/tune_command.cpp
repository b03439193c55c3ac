#include <spdlog/spdlog.h>

#include <cstdio>

#include "compiler/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/compiler_candidates.h"
#include "tuner/failure.h"
#include "tuner/input/text.h"
#include "tuner/job_file.h"
#include "tuner/precompiled.h"

namespace tilewright::cli {
namespace {

// Deals the problems out in turn. The jobs of one problem, which differ in their method, stay together.
std::vector<tuner::Job> shard_of(std::vector<tuner::Job> jobs, const std::string& text) {
  unsigned index = 0;
  unsigned count = 0;
  int length = 0;
  if (std::sscanf(text.c_str(), "%9u/%9u%n", &index, &count, &length) != 2 || length != text.size() || index >= count ||
      text.find('-') != std::string::npos) {
    throw UserError(fmt::format("--shard: '{}' is not I/N with I from 0 to N - 1; write it as in 2/8", text));
  }
  std::map<std::string, size_t> numbers;
  for (const tuner::Job& job : jobs) numbers.try_emplace(job.title(), numbers.size());
  std::erase_if(jobs, [&](const tuner::Job& job) { return numbers[job.title()] % count != index; });
  spdlog::info("shard {} has {} jobs", text, jobs.size());
  return jobs;
}

}  // namespace

void tune(const Arguments& arguments) {
  tuner::RunOptions options{arguments.database(), arguments.devices, arguments.compile_threads};
  tuner::Settings settings = arguments.settings;
  if (settings.erase("budget") > 0) options.budget = tuner::parse_duration(arguments.setting("budget"), "--budget");

  std::vector<tuner::Job> jobs;
  if (const std::string op = arguments.setting("op"); op.ends_with(".toml")) {
    settings.erase("op");
    jobs = tuner::read_job_file(op, settings);
  } else {
    jobs = tuner::with_settings(tuner::job_for_problem(settings), settings);
  }
  for (const tuner::Job& job : jobs) {
    for (const Config& restriction : job.restrictions) {
      if (!restriction.knobs.empty()) Space(job.problem).complete(restriction);  // Refuses unknown knobs.
    }
  }
  if (!arguments.shard.empty()) jobs = shard_of(std::move(jobs), arguments.shard);
  if (jobs.empty()) tuner::Store{options.database};  // An idle shard still leaves a file to merge.

  tuner::catch_interrupts();
  if (arguments.compile_only) {
    for (const tuner::Job& job : jobs) tuner::precompile(job, CompilerCandidates::of, arguments.limit, options);
    spdlog::info("measure them with: tilewright-measure --db {}", options.database);
    return;
  }
  const auto sources = [](const tuner::Job&) { return CompilerCandidates::of; };
  tuner::conclude(tuner::run_jobs(jobs, sources, options), options.database, arguments.format);
}

}  // namespace tilewright::cli
