// tilewright-measure: the tuner's worker, and a tuner for candidates that were compiled on another machine.
#include <algorithm>

#include "runtime/cuda/gpu.h"
#include "tools/cli/options.h"
#include "tuner/common/failure.h"
#include "tuner/common/interrupts.h"
#include "tuner/precompiled.h"
#include "tuner/worker/serve.h"

namespace tilewright::cli {
namespace {

int measure(int argc, char** argv) {
  CLI::App app("Measures the candidates that `tilewright tune --compile-only` stored, and chooses the winners.",
               "tilewright-measure");
  tuner::Settings settings;
  tuner::RunOptions options{.database = "tilewright.db", .compile_threads = 1};
  std::string name;
  std::string format = "table";
  add_common_options(app);
  app.add_option("OP", name, "Measure only the operator of this name");
  app.add_option("--db", options.database, "The database");
  for (const tuner::SettingInfo& setting : tuner::known_settings()) {
    if (setting.stage != tuner::SettingInfo::Stage::Compiling) add_setting(app, settings, setting.name);
  }
  add_devices(app, options.devices);
  add_format(app, format);
  app.add_option_function<int>("--serve", tuner::serve)->group("");
  bool lists_gpus = false;
  app.add_flag("--list-gpus", lists_gpus, "Print the model of each GPU, and measure nothing");
  if (!parse(app, argc, argv)) return 0;
  if (lists_gpus) {
    for (int gpu = 0; gpu < cuda::device_count(); ++gpu) fmt::print("{}\n", runtime::describe_gpu(gpu).model);
    return 0;
  }

  std::vector<tuner::Job> jobs;
  for (const tuner::Job& job : tuner::precompiled_jobs(options.database)) {
    if (!name.empty() && job.problem.op.name != name) continue;
    std::ranges::move(tuner::with_settings(tuner::with_inputs(job, settings), settings), std::back_inserter(jobs));
  }
  if (jobs.empty()) throw UserError(fmt::format("{} holds no candidates of '{}'", options.database, name));
  options.budget = jobs[0].budget;
  tuner::catch_interrupts();
  const auto sources = [&](const tuner::Job& job) { return tuner::precompiled_source(options.database, job); };
  const tuner::Holdings holdings = tuner::holdings_before(jobs, options.database);
  tuner::conclude(tuner::run_jobs(jobs, sources, options), holdings, options.database, format);
  return 0;
}

}  // namespace
}  // namespace tilewright::cli

int main(int argc, char** argv) {
  return tilewright::tuner::run_program([&] { return tilewright::cli::measure(argc, argv); });
}
