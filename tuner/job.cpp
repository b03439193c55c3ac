#include "tuner/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "compiler/error.h"
#include "runtime/plan/checksum.h"
#include "tuner/database/store.h"
#include "tuner/input/text.h"
#include "tuner/measure/devices.h"
#include "tuner/version.h"

namespace tilewright::tuner {
namespace {

using Kind = SettingInfo::Kind;
using Stage = SettingInfo::Stage;

constexpr SettingInfo kSettings[] = {
    {"shape", Kind::Repeated, Stage::Compiling, "A value or a range for each size: m=1..4096,k=11008"},
    {"type", Kind::Repeated, Stage::Compiling, "Binds a type parameter: T=bf16"},
    {"target", Kind::Single, Stage::Compiling, "sm_90a, sm_80, ... or host; by default the GPU present, else host"},
    {"allow-atomics", Kind::Flag, Stage::Compiling, "Allow float sums whose bits differ from run to run"},
    {"in", Kind::Repeated, Stage::Compiling, "An input: x=x.npy, or delay=7 for a scalar"},
    {"space", Kind::Single, Stage::Measuring, "0: one good default; 1: a short list; 2: the full search (default)"},
    {"config", Kind::Repeated, Stage::Measuring, "Search only candidates with these knobs: parts=4,stages=3"},
    {"exhaustive", Kind::Flag, Stage::Measuring, "Time every candidate"},
    {"budget", Kind::Single, Stage::Measuring, "Finish within about this time: 60s, 5m, 8h"},
    {"max-kernels", Kind::Single, Stage::Measuring, "The most winners in one dispatch table (default 12)"},
    {"no-fallback", Kind::Flag, Stage::Measuring, "Store no kernel for sizes outside the range"},
    {"method", Kind::Repeated, Stage::Measuring,
     "graph (default), events or wall; of several, the first is dispatched"},
    {"prefetch-const", Kind::Flag, Stage::Measuring, "Time launches that opt in to fetching const tensors early"},
    {"time-limit", Kind::Single, Stage::Measuring, "The longest that one call of a candidate may take: 10s"},
    {"retry-failed", Kind::Flag, Stage::Measuring, "Run candidates again that failed in an earlier run"},
};

int integer_of(const Settings& settings, const std::string& name, int usual, int min, int max) {
  if (!settings.contains(name)) return usual;
  const std::string text = joined(settings, name);
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= min && value <= max) return value;
  throw UserError(fmt::format("--{}: '{:.60}' is not a whole number from {} to {}", name, text, min, max));
}

std::optional<double> duration_of(const Settings& settings, const std::string& name) {
  if (!settings.contains(name)) return std::nullopt;
  return parse_duration(joined(settings, name), "--" + name);
}

std::vector<Method> methods_of(const Settings& settings) {
  std::vector<Method> methods;
  const std::string text = settings.contains("method") ? joined(settings, "method") : "graph";
  for (std::string_view name : split(text, ',')) {
    const std::optional<Method> method = named<Method>(name);
    if (!method) {
      throw UserError(
          fmt::format("--method: there is no '{:.60}'; choose from {}", name, fmt::join(names_of(Method{}), ", ")));
    }
    methods.push_back(*method);
  }
  if (methods.empty()) methods.push_back(Method::Graph);
  return methods;
}

std::string digest_of(const GivenTensors& tensors) {
  std::string parts;
  for (const auto& [parameter, tensor] : tensors) {
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()), tensor.byte_count());
    parts += fmt::format("{}:{} ", parameter, plan::checksum({bytes}));
  }
  return parts.empty() ? "" : fmt::format("{:016x}", static_cast<uint64_t>(plan::checksum({parts})));
}

}  // namespace

std::vector<std::string> values_of(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? std::vector<std::string>() : found->second;
}

std::string joined(const Settings& settings, const std::string& name) {
  return fmt::to_string(fmt::join(values_of(settings, name), ","));
}

std::string Job::title() const {
  const std::string types = types_text(problem.op);
  return fmt::format("{}{} {}", problem.op.name, types.empty() ? "" : "<" + types + ">",
                     shape_text(problem.op.sizes, problem.sizes));
}

std::span<const SettingInfo> known_settings() { return kSettings; }

Job job_for_problem(const Settings& settings) {
  Job job;
  job.subject = {find_operator(joined(settings, "op")), joined(settings, "type"), values_of(settings, "in")};
  Problem& problem = job.problem;
  problem.op = load_operator(job.subject.source, parse_type_bindings(job.subject.types));
  SizeBindings sizes = parse_shape(joined(settings, "shape"));
  const GivenTensors given = read_inputs(problem.op, job.subject.inputs);
  infer_sizes(problem.op, given, sizes);
  problem.sizes = checked_box(problem.op, sizes);
  problem.target = choose_target(joined(settings, "target"));
  problem.allow_atomics = joined(settings, "allow-atomics") == "true";
  job.compiler = compiler_version();
  job.inputs_digest = digest_of(given);
  return job;
}

std::vector<Job> with_settings(Job job, const Settings& settings) {
  const auto is_set = [&](const std::string& name) { return joined(settings, name) == "true"; };
  job.level = integer_of(settings, "space", job.level, 0, 2);
  job.is_exhaustive = is_set("exhaustive");
  for (const std::string& text : values_of(settings, "config")) job.restrictions.push_back(Config::parse(text));
  if (job.restrictions.empty()) job.restrictions.emplace_back();
  job.budget = duration_of(settings, "budget");
  job.max_kernels = integer_of(settings, "max-kernels", job.max_kernels, 1, 1000);
  job.wants_fallback = !is_set("no-fallback");
  job.prefetch_const = is_set("prefetch-const");
  job.time_limit = duration_of(settings, "time-limit");
  job.retries_failures = is_set("retry-failed");

  std::vector<Job> jobs;
  for (Method method : methods_of(settings)) {
    job.method = method;
    jobs.insert(jobs.begin(), job);
  }
  return jobs;
}

}  // namespace tilewright::tuner
