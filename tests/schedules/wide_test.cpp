// Products in f32, TF32 and f64: that they are right in the emulator, and which instructions multiply.
#include <gmock/gmock.h>

#include "tests/schedules/support/emulated_bench.h"
#include "tests/schedules/support/wide_cases.h"

namespace tilewright::test_support {
namespace {

class WideProducts : public testing::TestWithParam<Case> {
 protected:
  static void check(const char* target, size_t count) {
    const EmulatedBench bench(target);
    const Space space(problem_of(GetParam(), bench.target));
    std::vector<Config> configs;
    for (const std::string& text : std::span(GetParam().configs).first(count))
      configs.push_back(space.complete(Config::parse(text)));
    const auto launches = space.explain(configs[0], arguments_of(GetParam(), space.problem().op, 0).sizes);
    EXPECT_EQ(std::ranges::any_of(launches, &LaunchSummary::tensor_cores), !GetParam().name.starts_with("F32"));
    check_configs(GetParam(), space, configs, bench);
  }
};

TEST_P(WideProducts, MatchTheReferenceOnHopper) { check("sm_90a", GetParam().configs.size()); }
TEST_P(WideProducts, MatchTheReferenceOnAmpere) { check("sm_80", 1); }

INSTANTIATE_TEST_SUITE_P(Cases, WideProducts, testing::ValuesIn(wide_cases()), testing::PrintToStringParamName());

LaunchSummary slowest_launch(const std::string& term, int64_t m, int64_t k, int64_t n) {
  const Case example{"",
                     "op f(x: f32[m, k], w: f32[k, n]) -> (y: f32[m, n]) { y[i, j] = sum[r < k](" + term + ") }",
                     {{"m", {m}}, {"k", {k}}, {"n", {n}}}};
  const Space space(problem_of(example, Target::parse("sm_80")));
  return std::ranges::max(space.explain(space.complete({}), {m, k, n}), {}, &LaunchSummary::estimate_us);
}

TEST(WideChoices, LargeProductsAreStagedAndAMatrixTimesAVectorIsNot) {
  EXPECT_EQ(slowest_launch("x[i, r] * w[r, j]", 2048, 2048, 2048).family, "contraction");
  EXPECT_NE(slowest_launch("x[i, r] * w[r, j]", 1, 2048, 2048).family, "contraction");
}

TEST(WideChoices, Tf32IsNeverImplied) {
  const LaunchSummary launch = slowest_launch("tf32(x[i, r]) * w[r, j]", 2048, 2048, 2048);
  EXPECT_FALSE(launch.tensor_cores);
  EXPECT_THAT(launch.advice, testing::Contains(testing::HasSubstr("`w[r, j]` is not rounded as a whole")));
}

}  // namespace
}  // namespace tilewright::test_support
