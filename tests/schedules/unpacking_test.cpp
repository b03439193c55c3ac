// Packed weights reach tensor cores as they are stored, or `explain` says why not.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "tests/schedules/support/emulated_bench.h"
#include "tests/schedules/support/unpacking_cases.h"

namespace tilewright::test_support {
namespace {

class Unpacking : public testing::TestWithParam<Case> {
 protected:
  static void check(const char* target, const std::vector<std::string>& texts) {
    EmulatedBench bench(target);
    bench.configs_with_views = 0;
    const Space space(problem_of(GetParam(), bench.target));
    std::vector<Config> configs;
    for (const std::string& text : texts) {
      configs.push_back(space.complete(Config::parse(text)));
      const std::vector<LaunchSummary> launches =
          space.explain(configs.back(), arguments_of(GetParam(), space.problem().op, 0).sizes);
      ASSERT_EQ(launches.size(), 1) << fmt::format("{}", fmt::join(launches.back().advice, "\n"));
      EXPECT_TRUE(launches[0].tensor_cores);
    }
    check_configs(GetParam(), space, configs, bench);
  }
};

TEST_P(Unpacking, IsOneCorrectLaunchOnHopper) { check("sm_90a", GetParam().configs); }
TEST_P(Unpacking, IsOneCorrectLaunchOnAmpere) { check("sm_80", {"family=contraction,parts=1"}); }

INSTANTIATE_TEST_SUITE_P(Cases, Unpacking, testing::ValuesIn(unpacking_cases()), testing::PrintToStringParamName());

// 2⁻¹²⁷ is no normal number, so it may be flushed to zero.
TEST(Mxfp4, TakesItsLeastScales) {
  const Case example{.source = "mxfp4_linear",
                     .sizes = {{"m", {2}}, {"k", {512}}, {"n", {16}}},
                     .edits = {{"x", [](int64_t, double drawn) { return drawn * 0x1p100; }},
                               {"scales", [](int64_t at, double) { return at / 16 % 4 + (at == 48 ? 126 : 0); }}}};
  const EmulatedBench bench("sm_90a");
  const Space space(problem_of(example, bench.target));
  check_configs(example, space, {space.complete(Config::parse("family=contraction,parts=1"))}, bench);
}

TEST(UnpackingAdvice, NamesWhatForcesACopy) {
  const std::pair<const char*, const char*> refusals[] = {
      {"w[r / 8, j] >> r % 8 * 3 & 7", "not one run of bits within a byte"},
      {"w[r / 8, j] >> order[r % 8] & 15", "without reading a tensor"},
      {"w[r / 10, j] >> r % 10 * 2 & 3", "do not repeat"},
      {"(w[r / 8, j] >> r % 8 * 4 & 15) - r % 2", "is unpacked in every call"},
      {"table[w[r / 4, j] >> r % 4 * 8 & 255]", "over 32 entries"}};
  for (const auto& [weight, cause] : refusals) {
    const Case example{"",
                       fmt::format("op f(x: f16[m, k], w: i32[k, n], order: i32[8], table: f16[256]) -> (y: f16[m, n]) "
                                   "{{ y[i, j] = sum[r < k](x[i, r] * ({})) }}",
                                   weight),
                       {{"m", {8}}, {"k", {64}}, {"n", {64}}}};
    const Space space(problem_of(example, Target::parse("sm_80")));
    const auto launches = space.explain(space.complete(Config::parse("family=contraction,parts=1")), {8, 64, 64});
    EXPECT_THAT(launches.back().advice, testing::Contains(testing::HasSubstr(cause))) << weight;
  }
}

}  // namespace
}  // namespace tilewright::test_support
