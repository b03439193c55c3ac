#include "tests/schedules/support/checker.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "compiler/error.h"
#include "compiler/gradient/gradient.h"
#include "compiler/ir/signature.h"
#include "compiler/load.h"
#include "compiler/reference/compare.h"
#include "compiler/reference/random_inputs.h"
#include "runtime/cuda/driver.h"
#include "runtime/launch/executable.h"
#include "runtime/plan/evaluate.h"
#include "tests/schedules/support/placed.h"

namespace tilewright::test_support {
namespace {

using reference::HostTensor;

struct Trial {
  reference::Arguments arguments;
  reference::Expectation expected;
};

Trial trial_of(const ir::Operator& op, const reference::Arguments& arguments) {
  return {arguments, reference::expect(op, arguments, {.max_elements = 20'000})};
}

bool has_ready_mark(const HostTensor& workspace) {
  constexpr uint64_t kReadyMark = 0x7FF5A3C9E1B7D24F;
  for (int64_t at = 0; at + 8 <= workspace.element_count(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, workspace.data() + at, sizeof word);
    if (word - kReadyMark <= INT32_MAX) return true;
  }
  return false;
}

// False where the plan's preconditions exclude the call.
bool check_call(const ir::Operator& op, const runtime::Executable& executable, const Bench& bench, const Trial& trial,
                Layout layout) {
  runtime::Device& device = *bench.device;
  const std::vector<int64_t>& sizes = trial.arguments.sizes;
  SCOPED_TRACE(fmt::format("sizes {} = {}", fmt::join(op.sizes, ","), fmt::join(sizes, ",")));
  const plan::Signature signature = ir::signature_of(op);
  std::map<int, Placed> placed;
  std::vector<plan::Operand> operands;
  for (int i = 0; i < ir::parameter_count(op); ++i) {
    const HostTensor& given = trial.arguments.tensors[i];
    if (op.tensors[i].role == ir::Role::Scalar) {
      operands.push_back(is_float(given.type()) ? plan::Operand::real_scalar(given.real_at(0))
                                                : plan::Operand::integer_scalar(given.integer_at(0)));
      continue;
    }
    const std::vector<int64_t> shape = plan::stored_shape(signature.parameters[i], sizes);
    const auto place =
        placed.try_emplace(i, device, op.tensors[i].type, shape, layout, given.data(), !bench.checks_bounds).first;
    operands.push_back(place->second.operand());
  }
  runtime::Call call{.sizes = sizes, .operands = operands, .prefetch_const = !sizes.empty() && sizes[0] % 2 == 1};
  if (executable.broken_precondition(call)) return false;
  HostTensor scratch(ElementType::U8, {executable.workspace_bytes(call)});
  const Placed workspace(device, scratch.type(), scratch.shape(), Layout::Dense, nullptr, !bench.checks_bounds);
  call.workspace = workspace.data();
  try {
    executable.launch(call);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
    return true;
  }
  device.synchronize();
  EXPECT_TRUE(workspace.fetch(scratch)) << "wrote outside the workspace";
  EXPECT_FALSE(has_ready_mark(scratch)) << "left a record that the next launch would take for its own";
  for (const reference::ExpectedTensor& expected : trial.expected) {
    HostTensor actual(expected.type, expected.shape);
    EXPECT_TRUE(placed.at(expected.parameter).fetch(actual)) << "wrote outside " << expected.name;
    const reference::Comparison comparison = reference::compare(expected, actual);
    EXPECT_TRUE(comparison.passed()) << comparison.message;
  }
  return true;
}

// Gives the layout of each call that ran. A sibling for views runs on each of `views`.
std::multiset<Layout> check_config(const Space& space, const Config& config, const Bench& bench,
                                   const std::vector<Trial>& trials, const std::vector<Layout>& views = {}) {
  SCOPED_TRACE(config.text());
  const bool is_general = config.knobs.contains("layout") && config.knobs.at("layout") == "any";
  Compiled compiled;
  try {
    compiled = bench.compile(space, config);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
    return {};
  }
  EXPECT_FALSE(compiled.code.binary.empty());
  EXPECT_TRUE(!is_general || compiled.plan.preconditions.empty());
  EXPECT_TRUE(compiled.slowdowns.empty()) << compiled.slowdowns[0];
  const bool is_skipped = bench.runs_only_tensor_cores && compiled.code.ptx.find("mma.") == std::string::npos;
  const ir::Operator& op = space.problem().op;
  std::optional<runtime::Executable> executable;
  if (!is_skipped) executable.emplace(*bench.device, ir::signature_of(op), compiled.plan, compiled.code);
  // A fault or a hang ends the process, so the culprit is named beforehand.
  if (setting("TILEWRIGHT_TEST_VERBOSE", 0) != 0) fmt::print(stderr, "running {}\n", config.text());
  // Host code has no precondition on alignment.
  const Layout layout = is_general ? Layout::Scattered : bench.target.is_host() ? Layout::Shifted : Layout::Dense;
  std::multiset<Layout> ran;
  for (const Layout each : views.empty() ? std::vector{layout} : views) {
    for (const Trial& trial : trials) {
      if (is_skipped || check_call(op, *executable, bench, trial, each)) ran.insert(each);
    }
  }
  return ran;
}

// Gives the kinds of view that no sibling takes.
std::vector<Layout> check_siblings(const Space& space, const Config& config, const Bench& bench,
                                   const std::vector<Trial>& trials) {
  const std::vector<Layout> views = {Layout::Sliced, Layout::Permuted};
  const std::vector<Config> siblings = space.for_views(config);
  std::vector<Layout> left = siblings.empty() ? std::vector<Layout>() : views;
  for (const Config& sibling : siblings) {
    for (const Layout taken : check_config(space, sibling, bench, trials, views)) std::erase(left, taken);
  }
  return left;
}

// Greedily, the configurations that bring the most knob values not yet seen.
std::vector<Config> varied(const std::vector<Config>& candidates, int limit) {
  std::set<std::string> seen;
  const auto features = [](const Config& config) {
    std::vector<std::string> all;
    for (const auto& [name, value] : config.knobs) {
      const std::string family = name.substr(0, name.find('.') + 1) + "family";
      all.push_back(fmt::format("{} {}={}", config.knobs.contains(family) ? config.knobs.at(family) : "", name, value));
    }
    return all;
  };
  const auto novelty = [&](const Config& config) {
    int score = 0;
    for (const std::string& feature : features(config))
      score += seen.contains(feature) ? 0 : feature.find("family=") != std::string::npos ? 100 : 1;
    return score;
  };
  std::vector<Config> chosen;
  while (static_cast<int>(chosen.size()) < limit) {
    const Config& best = chosen.empty() ? candidates[0] : *std::ranges::max_element(candidates, {}, novelty);
    if (!chosen.empty() && novelty(best) == 0) break;
    for (const std::string& feature : features(chosen.emplace_back(best))) seen.insert(feature);
  }
  return chosen;
}

SizePoint sizes_of(const Case& example, const ir::Operator& op, size_t call) {
  SizePoint point;
  for (const std::string& size : op.sizes)
    point.push_back(example.sizes.at(size)[call % example.sizes.at(size).size()]);
  return point;
}

}  // namespace

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stoi(text) : otherwise;
}

std::optional<Bench> gpu_bench() {
  if (cuda::device_count() == 0) return std::nullopt;
  // One context serves all tests, since making one takes longer than most of them.
  static runtime::Device* const gpu = runtime::open_gpu(0).release();
  return Bench{Target::parse(gpu->info().capability == 90 ? "sm_90a" : "sm_80"), gpu, SIZE_MAX};
}

Problem problem_of(const Case& example, const Target& target) {
  const TypeBindings types = parse_type_bindings(example.types);
  const bool is_text = example.source.starts_with("op ");
  Problem problem{is_text
                      ? language::check({"case.tw", example.source.substr(0, example.source.rfind('}') + 1)}, "", types)
                      : load_operator(example.source, types),
                  {},
                  target};
  if (is_text && example.source.ends_with(".grad")) problem.op = gradient::differentiate(problem.op);
  for (const std::string& size : problem.op.sizes) {
    if (!example.sizes.contains(size)) throw UserError("the size " + size + " has no value");
    const auto [least, most] = std::ranges::minmax(example.sizes.at(size));
    problem.sizes.push_back({least, example.range_ends.contains(size) ? example.range_ends.at(size) : most});
  }
  return problem;
}

reference::Arguments arguments_of(const Case& example, const ir::Operator& op, size_t call) {
  reference::Arguments arguments = reference::random_arguments(op, sizes_of(example, op, call), call);
  for (const auto& [name, edit] : example.edits) {
    const size_t number = std::ranges::find(op.tensors, name, &ir::Tensor::name) - op.tensors.begin();
    if (number >= arguments.tensors.size()) throw UserError("there is no input " + name);
    HostTensor& tensor = arguments.tensors[number];
    for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set_real(i, edit(i, tensor.real_at(i)));
  }
  return arguments;
}

std::vector<Config> configs_of(const Case& example, const Space& space, int limit) {
  std::vector<Config> configs = varied(space.candidates(2, sizes_of(example, space.problem().op, 0)), limit);
  configs.push_back(space.general());
  for (const std::string& text : example.host_configs) {
    if (space.problem().target.is_host()) configs.push_back(space.complete(Config::parse(text)));
  }
  for (const std::string& text : example.configs) {
    if (space.problem().target.capability != 90) continue;
    EXPECT_TRUE(space.fits(Config::parse(text))) << example.name << ": " << text;
    configs.push_back(space.complete(Config::parse(text)));
  }
  return configs;
}

void check_configs(const Case& example, const Space& space, const std::vector<Config>& configs, const Bench& bench) {
  const ir::Operator& op = space.problem().op;
  size_t calls = 1;
  for (const auto& [name, values] : example.sizes) calls = std::max(calls, values.size());
  std::vector<Trial> trials;
  for (size_t call = 0; call < calls; ++call) trials.push_back(trial_of(op, arguments_of(example, op, call)));
  for (size_t i = 0; i < configs.size(); ++i) {
    EXPECT_FALSE(check_config(space, configs[i], bench, trials).empty())
        << configs[i].text() << " takes none of the calls";
    if (i >= bench.configs_with_views) continue;
    for (const Layout view : check_siblings(space, configs[i], bench, trials))
      EXPECT_FALSE(example.allows_gaps) << configs[i].text() << " has no sibling for layout " << static_cast<int>(view);
  }
}

void check_case(const Case& example, const Bench& bench, int limit) {
  const Space space(problem_of(example, bench.target));
  check_configs(example, space, configs_of(example, space, limit), bench);
}

void check_fused_case(const Case& example, const Bench& bench, int limit, const std::string& layout) {
  const Space space(problem_of(example, bench.target));
  const SizePoint point = sizes_of(example, space.problem().op, 0);
  // At these small sizes the model may prefer another layout, so the others are reached as neighbours.
  std::vector<Config> configs = {space.complete(Config::parse("layout=" + layout))};
  std::mt19937_64 random(std::hash<std::string>()(example.name));
  for (Config config = configs[0]; std::ssize(configs) < limit; configs.push_back(config)) {
    for (int move = 0; move < 3; ++move) {
      if (const auto near = space.neighbours(config, point); !near.empty()) config = near[random() % near.size()];
    }
  }
  for (const std::string& text : example.configs) {
    if (bench.target.capability == 90)
      configs.push_back(space.complete(Config::parse(fmt::format("layout={},{}", layout, text))));
  }
  if (limit > 1) configs.push_back(space.general());
  check_configs(example, space, configs, bench);
}

void check_random_case(uint64_t seed, const Bench& bench, const CaseOptions& options) {
  RandomCase example = random_case(seed, options);
  SCOPED_TRACE(fmt::format("seed {}\n{}", seed, example.text));
  try {
    if (seed % 5 == 4) {
      example.op = gradient::differentiate(example.op);
      for (reference::Arguments& call : example.calls) call = reference::random_arguments(example.op, call.sizes, seed);
    }
  } catch (const UserError&) {
    SUCCEED() << "it has no gradient, so the operator itself is checked";
  }
  std::vector<Trial> trials;
  for (const reference::Arguments& call : example.calls) trials.push_back(trial_of(example.op, call));
  const Space space({example.op, example.ranges, bench.target, seed % 7 == 0});
  std::mt19937_64 random(seed);
  const SizePoint& point = example.calls[0].sizes;
  std::vector<Config> candidates = space.candidates(2, point);
  const auto is_plain = [](const Config& config) { return config.text().find("warpgroups") == std::string::npos; };
  if (options.has_products_alone && !std::ranges::all_of(candidates, is_plain)) std::erase_if(candidates, is_plain);
  candidates = varied(candidates, 8);
  Config config = candidates[random() % candidates.size()];
  for (int move = 0; move < 3; ++move) {
    if (const auto near = space.neighbours(config, point); !near.empty()) config = near[random() % near.size()];
  }
  if (seed % 3 == 1) check_siblings(space, config, bench, trials);
  if (check_config(space, config, bench, trials).size() < trials.size() || seed % 3 == 0) {
    check_config(space, space.general(), bench, trials);
  }
}

}  // namespace tilewright::test_support
