// Runs any operator in the emulator, and compares it with the reference.
#include <gtest/gtest.h>

#include <CLI/CLI.hpp>

#include "tests/schedules/support/emulated_bench.h"

namespace tilewright::test_support {
namespace {

struct Request {
  Case example;
  std::string target = "sm_90a";
  std::vector<std::string> sizes;
  std::vector<std::string> inputs;
  int sampled = 0;
  int resident_clusters = 3;
  bool checks_views = false;
};

// From NAME=VALUE,VALUE,…
template <typename Number>
std::pair<std::string, std::vector<Number>> named_values(const std::string& text) {
  const size_t equals = text.find('=');
  std::vector<Number> values;
  for (const std::string& word : CLI::detail::split(text.substr(equals + 1), ',')) {
    if (equals == std::string::npos || !CLI::detail::lexical_cast(word, values.emplace_back()))
      throw std::invalid_argument(fmt::format("`{}` is not NAME=NUMBER,NUMBER,…", text));
  }
  return {text.substr(0, equals), values};
}

bool passes(Request request) {
  Case& example = request.example;
  for (const std::string& text : request.sizes) example.sizes.insert(named_values<int64_t>(text));
  for (const std::string& text : request.inputs) {
    const auto input = named_values<double>(text);
    example.edits[input.first] = [values = input.second](int64_t at, double) { return values[at % values.size()]; };
  }
  EmulatedBench bench(request.target, request.resident_clusters);
  bench.configs_with_views = request.checks_views ? SIZE_MAX : 0;
  bench.compile = [&](const Space& space, const Config& config) {
    fmt::print(stderr, "running {}\n", config.text());
    return bench.emulator.compile(space, config);
  };
  const Space space(problem_of(example, bench.target));
  std::vector<Config> configs;
  for (const std::string& text : std::exchange(example.configs, {})) {
    if (!space.fits(Config::parse(text))) throw std::invalid_argument(fmt::format("`{}` does not apply", text));
    configs.push_back(space.complete(Config::parse(text)));
  }
  if (request.sampled > 0) std::ranges::copy(configs_of(example, space, request.sampled), std::back_inserter(configs));
  if (configs.empty()) configs.push_back(space.complete({}));
  check_configs(example, space, configs, bench);
  return testing::UnitTest::GetInstance()->ad_hoc_test_result().Passed();
}

int run(int count, char** words) {
  Request request;
  CLI::App app("Run an operator on an emulated GPU, and compare it with the reference");
  app.add_option("operator", request.example.source, "A built-in, FILE.tw:NAME, or a text that starts with `op `")
      ->required();
  app.add_option("sizes", request.sizes, "As in m=300,1 k=64: each size's value in each call");
  app.add_option("--type", request.example.types, "As in T=bf16");
  app.add_option("--target", request.target)->check(CLI::IsMember({"sm_90a", "sm_80"}))->capture_default_str();
  app.add_option("--config", request.example.configs, "May be repeated")->allow_extra_args(false);
  app.add_option("--sample", request.sampled, "Also so many varied configurations, and the general one");
  app.add_option("--in", request.inputs, "As in len=5,0,130: values that repeat all through an input")
      ->allow_extra_args(false);
  app.add_option("--clusters", request.resident_clusters, "That are resident at once")->check(CLI::PositiveNumber);
  app.add_flag("--views", request.checks_views, "Also each configuration's siblings for views");
  CLI11_PARSE(app, count, words);
  const bool passed = passes(request);
  fmt::print("{}\n", passed ? "passed" : "FAILED");
  return passed ? 0 : 1;
}

}  // namespace
}  // namespace tilewright::test_support

int main(int count, char** words) try {
  return tilewright::test_support::run(count, words);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 2;
}
