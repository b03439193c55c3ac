// Without a GPU: every case runs on the host, and its GPU code is assembled and runs in the emulator.
#include "tests/schedules/support/emulated_bench.h"

namespace tilewright::test_support {
namespace {

// The products' sizes fill a real GPU. Smaller ones fill the emulated one or a CPU, and leave the same parts of tiles.
std::vector<Case> small_product_cases() {
  constexpr int64_t kTile = 128;
  std::vector<Case> cases = product_cases();
  for (Case& example : cases) {
    for (auto& [name, values] : example.sizes) {
      for (int64_t& value : values) value = std::min(value, 3 * kTile + 1 + (value - 1) % kTile);
    }
  }
  return cases;
}

class Schedules : public testing::TestWithParam<Case> {};

TEST_P(Schedules, MatchTheReferenceOnTheHost) {
  check_case(GetParam(), {Target::parse("host"), runtime::open_host().get()}, setting("TILEWRIGHT_TEST_CONFIGS", 2));
}

INSTANTIATE_TEST_SUITE_P(General, Schedules, testing::ValuesIn(general_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, Schedules, testing::ValuesIn(small_product_cases()),
                         testing::PrintToStringParamName());

class EmulatedSchedules : public testing::TestWithParam<Case> {};

TEST_P(EmulatedSchedules, MatchTheReferenceOnHopper) {
  check_case(GetParam(), EmulatedBench("sm_90a"), setting("TILEWRIGHT_TEST_CONFIGS", 2));
}

// Without tensor cores, Ampere's code is a subset of Hopper's.
TEST_P(EmulatedSchedules, AssembleForAmpere) {
  EmulatedBench bench("sm_80");
  bench.runs_only_tensor_cores = true;
  check_case(GetParam(), bench, 1);
}

INSTANTIATE_TEST_SUITE_P(General, EmulatedSchedules, testing::ValuesIn(general_cases()),
                         testing::PrintToStringParamName());

TEST(Atomics, AddInVectorsStraightIntoAnOutput) {
  const Case example{"",
                     "op f(x: f32[9, 24], at: i32[n], e: f32[n, 24]) -> (y: f32[9, 24], z: f32[24]) {\n"
                     " let t[g < 9, j < 24] = x[g, j]\n for i < n, j < 24: t[at[i], j] += e[i, j]\n"
                     " y[g, j] = t[g, j]\n z[j] = t[1, j] }",
                     {{"n", {37}}}};
  const EmulatedBench bench("sm_90a");
  Problem problem = problem_of(example, bench.target);
  problem.allow_atomics = true;
  problem.sizes = {{1, 1 << 20}};
  const Space space(problem);
  const Config config = space.complete(Config::parse("2.family=atomic"));
  EXPECT_NE(space.emit(config, Stage::Ptx).find("red.global.add.v"), std::string::npos);
  for (const LaunchSummary& launch : space.explain(config, {37})) EXPECT_EQ(launch.workspace_bytes, 0);
  check_configs(example, space, {config}, bench);
}

class EmulatedProducts : public testing::TestWithParam<Case> {
 protected:
  static void check(const char* target, int limit) {
    EmulatedBench bench(target);
    bench.configs_with_views = bench.target.capability >= 90 ? 1 : 0;
    bench.runs_only_tensor_cores = true;
    check_case(GetParam(), bench, setting("TILEWRIGHT_TEST_CONFIGS", limit));
  }
};

TEST_P(EmulatedProducts, MatchTheReferenceOnHopper) { check("sm_90a", 2); }
TEST_P(EmulatedProducts, MatchTheReferenceOnAmpere) { check("sm_80", 1); }

INSTANTIATE_TEST_SUITE_P(Products, EmulatedProducts, testing::ValuesIn(small_product_cases()),
                         testing::PrintToStringParamName());

class EmulatedSweeps : public testing::TestWithParam<Case> {};

TEST_P(EmulatedSweeps, MatchTheReferenceOnHopper) {
  check_fused_case(GetParam(), EmulatedBench("sm_90a"), setting("TILEWRIGHT_TEST_CONFIGS", 1));
}

TEST_P(EmulatedSweeps, MatchTheReferenceOnAmpere) {
  check_fused_case(GetParam(), EmulatedBench("sm_80"), setting("TILEWRIGHT_TEST_CONFIGS", 1));
}

INSTANTIATE_TEST_SUITE_P(Sweeps, EmulatedSweeps, testing::ValuesIn(sweep_cases()), testing::PrintToStringParamName());

// Each test takes this many seeds, so that a failure names a short run.
constexpr int kSeedsInTest = 10;

class RandomOperators : public testing::TestWithParam<int> {};

TEST_P(RandomOperators, MatchTheReferenceOnTheHost) {
  const auto host = runtime::open_host();
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, {Target::parse("host"), host.get()});
}

TEST_P(RandomOperators, MatchTheReferenceOnEmulatedHopper) {
  // Most of the emulator's time goes to kernels without tensor cores, so only the first seeds run those.
  EmulatedBench bench("sm_90a");
  bench.runs_only_tensor_cores = GetParam() >= setting("TILEWRIGHT_TEST_SEEDS", 100) / 5;
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, bench);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomOperators, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 100), kSeedsInTest),
                         testing::PrintToStringParamName());

class RandomProducts : public testing::TestWithParam<int> {};

TEST_P(RandomProducts, MatchTheReferenceOnEmulatedGpus) {
  EmulatedBench bench(GetParam() % 4 == 3 ? "sm_80" : "sm_90a");
  bench.runs_only_tensor_cores = true;
  check_random_case(GetParam(), bench, kProductsAlone);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProducts, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 100) / 5),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
