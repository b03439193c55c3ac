#include "tuner/job/job.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "compiler/error.h"
#include "compiler/overruns.h"
#include "runtime/plan/checksum.h"
#include "runtime/plan/model.h"
#include "tuner/common/keys.h"
#include "tuner/common/text.h"
#include "tuner/common/version.h"
#include "tuner/input/infer_sizes.h"
#include "tuner/input/inputs.h"
#include "tuner/measure/devices.h"
#include "tuner/search/candidates.h"

namespace tilewright::tuner {
namespace {

// A product wants another tile every few dozen rows. Fewer are kept wherever they come within 1%.
constexpr int kKernelsOfATable = 48;
constexpr int kKernelsOfAPiece = 12;

int integer_of(const Settings& settings, const std::string& name, int usual, int min, int max) {
  if (!settings.contains(name)) return usual;
  const std::string text = joined(settings, name);
  if (const auto value = number_in<int>(text); value && *value >= min && *value <= max) return *value;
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
  return parts.empty() ? "" : digest(parts);
}

}  // namespace

std::string Job::title() const {
  const std::string types = types_text(problem.op);
  return fmt::format("{}{} {}", problem.op.name, types.empty() ? "" : "<" + types + ">",
                     shape_text(problem.op.sizes, problem.sizes));
}

bool Job::is_piece() const { return plan::is_piece_name(problem.op.name); }

bool Job::allows(const Config& config) const {
  return std::ranges::any_of(restrictions, [&](const Config& partial) { return matches(config, partial); });
}

Job job_for_problem(const Settings& settings, const std::vector<int>& devices) {
  const Subject subject{find_operator(joined(settings, "op")), joined(settings, "type")};
  return job_for_problem(subject, subject.load(), settings, devices);
}

Job job_for_problem(Subject subject, ir::Operator op, const Settings& settings, const std::vector<int>& devices) {
  Job job{std::move(subject), {std::move(op)}};
  job.subject.inputs = values_of(settings, "in");
  Problem& problem = job.problem;
  SizeBindings sizes = parse_shape(joined(settings, "shape"));
  const GivenTensors given = read_inputs(problem.op, job.subject.inputs);
  infer_sizes(problem.op, given, sizes);
  problem.sizes = checked_box(problem.op, sizes);
  warn_of_overruns(job.subject, problem.sizes);
  problem.target = choose_target(joined(settings, "target"), devices);
  problem.allow_atomics = joined(settings, "allow-atomics") == "true";
  job.compiler = compiler_version();
  job.inputs_digest = digest_of(given);
  return job;
}

Job with_inputs(Job job, const Settings& settings) {
  const ir::Operator& op = job.problem.op;
  job.subject.inputs = values_of(settings, "in");
  const GivenTensors given = read_inputs(op, job.subject.inputs);
  SizeBindings sizes = parse_shape(shape_text(op.sizes, job.problem.sizes));
  infer_sizes(op, given, sizes);
  job.inputs_digest = digest_of(given);
  return job;
}

void warn_of_overruns(const Subject& subject, const Box& sizes) {
  if (subject.source.source.text.empty()) return;
  // A gradient reads past the ends of tensors by design.
  const ir::Operator written = Subject{forward_of(subject.source), subject.types}.load();
  for (const std::string& warning : find_overruns(written, sizes)) spdlog::warn("{}", warning);
}

std::vector<Job> with_settings(Job job, const Settings& settings) {
  job.settings = settings;
  const auto is_set = [&](const std::string& name) { return joined(settings, name) == "true"; };
  job.level = integer_of(settings, "space", job.level, 0, 2);
  job.is_exhaustive = is_set("exhaustive");
  for (const std::string& text : values_of(settings, "config")) job.restrictions.push_back(Config::parse(text));
  if (job.restrictions.empty()) job.restrictions.emplace_back();
  job.budget = duration_of(settings, "budget");
  // A piece has too little of the budget to find and check more.
  job.max_kernels = integer_of(settings, "max-kernels", job.is_piece() ? kKernelsOfAPiece : kKernelsOfATable, 1, 1000);
  job.wants_fallback = !is_set("no-fallback") && !job.is_piece();
  job.wants_any_layout = !is_set("contiguous");
  // A model's weights are bound, so its calls always prefetch.
  job.prefetch_const = is_set("prefetch-const") || (job.is_piece() && !job.problem.target.is_host());
  job.time_limit = duration_of(settings, "time-limit");
  job.requires_check = is_set("require-checked");
  if (settings.contains("bounds") && !job.problem.op.tensors.empty()) {
    job.subject.bounds = joined(settings, "bounds");
    for (const auto& [input, range] : checked_bounds(job.problem.op, job.subject))
      job.inputs_digest = digest(fmt::format("{} {}:{}..{}", job.inputs_digest, input, range.first, range.second));
  }
  job.retries_failures = is_set("retry-failed");

  std::vector<Job> jobs;
  for (Method method : methods_of(settings)) {
    job.method = method;
    jobs.insert(jobs.begin(), job);
  }
  return jobs;
}

std::vector<Cell> legal_cells(const Job& job) {
  std::vector<Cell> cells = grid_over(job.problem.sizes, job.level);
  std::erase_if(cells, [&](const Cell& cell) { return !is_legal(job.problem.op, cell.point); });
  if (cells.empty()) {
    throw UserError(
        fmt::format("{}: the operator does not allow the largest of these sizes together; narrow a range, "
                    "or raise --space",
                    job.title()));
  }
  if (std::ranges::none_of(cells, &Cell::is_anchor)) cells.back().is_anchor = true;
  return cells;
}

}  // namespace tilewright::tuner
