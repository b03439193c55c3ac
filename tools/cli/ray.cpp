#include "tools/cli/ray.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <utility>

#include "compiler/error.h"
#include "ray_driver.h"
#include "tuner/common/keys.h"
#include "tuner/database/table.h"
#include "tuner/input/files.h"
#include "tuner/input/inputs.h"
#include "tuner/search/grid.h"

namespace tilewright::cli {
namespace {

// No option's value has a space in it.
std::string shared_options(const tuner::Job& job) {
  std::string options = fmt::format("--space={}", job.level);
  for (const Config& config : job.restrictions) options += config.knobs.empty() ? "" : " --config=" + config.text();
  if (job.is_exhaustive) options += " --exhaustive";
  return options + (job.wants_fallback ? "" : " --no-fallback");
}

std::string compile_options(const tuner::Job& job, int limit) {
  const ir::Operator& op = job.problem.op;
  std::string options = fmt::format("{} --limit={} --target={}", shared_options(job), limit, job.problem.target.name());
  if (!op.sizes.empty()) options += " --shape=" + tuner::shape_text(op.sizes, job.problem.sizes);
  if (!tuner::types_text(op).empty()) options += " --type=" + tuner::types_text(op);
  return options + (job.problem.allow_atomics ? " --allow-atomics" : "");
}

std::string measure_options(const tuner::Job& job, const std::string& methods, std::optional<double> budget) {
  std::string options = fmt::format("{} --method={} --max-kernels={}", shared_options(job), methods, job.max_kernels);
  if (budget || job.budget) options += fmt::format(" --budget={}", budget ? *budget * job.weight : *job.budget);
  if (job.time_limit) options += fmt::format(" --time-limit={}", *job.time_limit);
  if (job.requires_check) options += " --require-checked";
  for (const auto& [name, least, greatest] : tuner::parse_bounds(job.subject.bounds))
    options += fmt::format(" --bounds={}={}..{}", name, least, greatest);
  if (job.prefetch_const) options += " --prefetch-const";
  return options + (job.retries_failures ? " --retry-failed" : "");
}

std::string job_list(const std::vector<tuner::Job>& jobs, int limit, std::optional<double> budget) {
  tuner::Table table{{"name", "types", "content", "source", "shape", "widest_shape", "target", "atomics", "compiler",
                      "compile_options", "measure_options"}};
  std::string methods;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const tuner::Job& job = jobs[i];
    const ir::Operator& op = job.problem.op;
    if (!job.subject.inputs.empty())
      throw UserError("--ray does not send --in files to the cluster; tune those locally");
    methods.insert(0, tuner::text_of(job.method) + ",");
    if (i + 1 < jobs.size() && jobs[i + 1].title() == job.title() && jobs[i + 1].method != job.method) continue;
    table.rows.push_back({op.name, tuner::types_text(op), tuner::content_key(op), job.subject.source.source.text,
                          tuner::shape_text(op.sizes, job.problem.sizes),
                          tuner::shape_text(op.sizes, tuner::widest_box(op.sizes.size())), job.problem.target.name(),
                          int64_t{job.problem.allow_atomics}, job.compiler, compile_options(job, limit),
                          measure_options(job, std::exchange(methods, ""), budget)});
  }
  return tuner::format_table(table, "json");
}

// A path that a child process can read, and that leaves nothing behind.
std::string file_in_memory(std::string_view contents) {
  const std::string path = fmt::format("/proc/self/fd/{}", memfd_create("tilewright", 0));
  tuner::write_file(path, {contents});
  return path;
}

int run_python(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  constexpr int kCannotRun = 127;
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start python3");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // Ray ends the tasks and actors of a driver that has gone.
    execvp(arguments[0], arguments.data());
    _exit(kCannotRun);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (!WIFEXITED(status)) return 1;
  if (WEXITSTATUS(status) == kCannotRun) throw UserError("--ray needs python3 on the PATH, with Ray installed");
  return WEXITSTATUS(status);
}

}  // namespace

tuner::RunResult tune_on_ray(const std::vector<tuner::Job>& jobs, const Arguments& arguments,
                             const tuner::RunOptions& options) {
  const std::string list = job_list(jobs, arguments.candidate_limit(), options.budget);
  const tuner::Store store(options.database);
  const int status = run_python({"python3",
                                 "-c",
                                 {reinterpret_cast<const char*>(ray_driver), ray_driver_size},
                                 arguments.ray,
                                 std::filesystem::read_symlink("/proc/self/exe"),
                                 options.database,
                                 file_in_memory(list),
                                 arguments.gpu_model});
  if (status == 2) throw UserError("nothing was tuned");

  tuner::RunResult result;
  for (const tuner::Job& job : jobs) {
    const ir::Operator& op = job.problem.op;
    auto tunings =
        store.connection().query(R"(
        SELECT tuning FROM current_tunings c JOIN tunings t ON t.id = tuning JOIN problems p ON p.id = t.problem
        WHERE (name, types, shape, p.target, compiler) = (?, ?, ?, ?, ?))",
                                 op.name, tuner::types_text(op), tuner::shape_text(op.sizes, job.problem.sizes),
                                 job.problem.target.name(), job.compiler);
    while (tunings.step()) result.tunings.push_back(tunings.integer(0));
  }
  if (status != 0)
    result.failure = std::make_exception_ptr(std::runtime_error("not every job was tuned on the cluster"));
  return result;
}

}  // namespace tilewright::cli
