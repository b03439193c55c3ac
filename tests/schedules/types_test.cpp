// Each target converts the narrow floats in its own way, so each runs these.
#include <gmock/gmock.h>

#include "tests/schedules/support/emulated_bench.h"
#include "tests/schedules/support/type_cases.h"

namespace tilewright::test_support {
namespace {

class Types : public testing::TestWithParam<Case> {
 protected:
  static void check(const Bench& bench) {
    const Space space(problem_of(GetParam(), bench.target));
    check_configs(GetParam(), space, {space.complete({})}, bench);
  }
};

TEST_P(Types, MatchTheReferenceOnTheHost) { check({Target::parse("host"), runtime::open_host().get(), 0}); }
TEST_P(Types, MatchTheReferenceOnEmulatedHopper) { check(EmulatedBench("sm_90a")); }
TEST_P(Types, MatchTheReferenceOnEmulatedAmpere) { check(EmulatedBench("sm_80")); }

INSTANTIATE_TEST_SUITE_P(Narrow, Types, testing::ValuesIn(type_cases()), testing::PrintToStringParamName());

class Fp8Products : public testing::TestWithParam<Case> {
 protected:
  static void check(const char* target) {
    const EmulatedBench bench(target);
    const Space space(problem_of(GetParam(), bench.target));
    std::vector<Config> configs = {space.complete(Config::parse("layout=dense,family=contraction"))};
    EXPECT_THAT(space.emit(configs[0], Stage::Tiles), testing::HasSubstr("mma partial ="));
    for (const std::string& text : GetParam().configs) {
      if (bench.target.capability >= 90) configs.push_back(space.complete(Config::parse(text)));
    }
    check_configs(GetParam(), space, configs, bench);
  }
};

TEST_P(Fp8Products, RunOnTheTensorCoresOfHopper) { check("sm_90a"); }
TEST_P(Fp8Products, RunOnTheTensorCoresOfAmpere) { check("sm_80"); }

INSTANTIATE_TEST_SUITE_P(Narrow, Fp8Products, testing::ValuesIn(fp8_cases()), testing::PrintToStringParamName());

TEST(QuantisedActivations, AreStoredByTheirNormWhereTheProductReadsThem) {
  const Case example{"",
                     R"(op f(x: bf16[m, k], g: bf16[k], w: f8e4m3[n, k]) -> (y: bf16[m, n]) {
                          let h = rms_norm(x, g, 1e-6)
                          let s[i < m, b < k / 128] = max[r < 128](abs(h[i, 128 * b + r])) / 448.0
                          let q[i < m, r < k] = f8e4m3(h[i, r] / s[i, r / 128])
                          y[i, j] = sum[r < k](q[i, r] * s[i, r / 128] * w[j, r]) })",
                     {{"m", {8}}, {"k", {256}}, {"n", {64}}}};
  const EmulatedBench bench("sm_90a");
  const Space space(problem_of(example, bench.target));
  const Config config = space.complete(Config::parse("layout=dense,2.family=contraction,2.split=cluster"));
  EXPECT_EQ(space.explain(config, {8, 256, 64}).size(), 2);
  check_configs(example, space, {config}, bench);
}

using Quantising = testing::TestWithParam<Case>;

TEST_P(Quantising, IsOneLaunchWithWhatComesBeforeIt) {
  const EmulatedBench bench("sm_90a");
  const Space space(problem_of(GetParam(), bench.target));
  const Config config = space.complete(Config::parse("layout=dense"));
  EXPECT_EQ(space.explain(config, arguments_of(GetParam(), space.problem().op, 0).sizes).size(), 1);
  check_configs(GetParam(), space, {config}, bench);
}

INSTANTIATE_TEST_SUITE_P(Narrow, Quantising, testing::ValuesIn(quantising_cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
