// Products over several indices: that each route is right in the emulator, and what launches they take.
#include <gmock/gmock.h>

#include "tests/schedules/support/convolution_cases.h"
#include "tests/schedules/support/emulated_bench.h"

namespace tilewright::test_support {
namespace {

void check_own_configs(const Case& example, const std::string& target, const std::vector<std::string>& texts) {
  const EmulatedBench bench(target);
  const Space space(problem_of(example, bench.target));
  std::vector<Config> configs;
  for (const std::string& text : texts) {
    ASSERT_TRUE(space.fits(Config::parse(text))) << text;
    configs.push_back(space.complete(Config::parse(text)));
  }
  check_configs(example, space, configs, bench);
}

class EmulatedConvolutions : public testing::TestWithParam<Case> {};

TEST_P(EmulatedConvolutions, MatchTheReferenceOnHopper) { check_own_configs(GetParam(), "sm_90a", GetParam().configs); }

INSTANTIATE_TEST_SUITE_P(Convolutions, EmulatedConvolutions, testing::ValuesIn(convolution_cases()),
                         testing::PrintToStringParamName());

const Case& convolution(const std::string& name) { return *std::ranges::find(convolution_cases(), name, &Case::name); }

TEST(EmulatedConvolutionsOnAmpere, MatchTheReference) {
  check_own_configs(convolution("StridedAndDilated"), "sm_80", {"load=vectors"});
  check_own_configs(convolution("ChannelsFirst"), "sm_80", {"load=elements"});
}

std::vector<LaunchSummary> default_launches(const std::string& name,
                                            const std::map<std::string, std::vector<int64_t>>& sizes) {
  const Space space(problem_of({name, convolution(name).source, sizes}, Target::parse("sm_90a")));
  SizePoint point;
  for (const SizeRange& range : space.problem().sizes) point.push_back(range.max);
  return space.explain(space.complete({}), point);
}

TEST(Convolutions, WithChannelsLastAreOneLaunch) {
  const auto launches =
      default_launches("ChannelsLast", {{"b", {64}}, {"h", {14}}, {"w", {14}}, {"c", {256}}, {"o", {256}}});
  ASSERT_EQ(launches.size(), 1);
  EXPECT_TRUE(launches[0].tensor_cores);
}

TEST(Convolutions, ThatAreOnlyReducedAreNotInterleaved) {
  const auto launches = default_launches("TransposedAndReduced", {{"b", {4096}}});
  for (size_t i = 0; i + 1 < launches.size(); ++i)
    EXPECT_FALSE(launches[i].tensor_cores && launches[i + 1].step == launches[i].step) << i;
  EXPECT_EQ(std::ranges::count_if(launches, &LaunchSummary::tensor_cores), 2);
}

TEST(Convolutions, OfAnySizeCopyNoWindows) {
  const int64_t elements = int64_t{128} * 128 * 512 * 512;
  const auto launches =
      default_launches("ChannelsFirst", {{"b", {128}}, {"c", {128}}, {"h", {512}}, {"w", {512}}, {"o", {128}}});
  EXPECT_TRUE(launches.back().tensor_cores);
  EXPECT_LT(launches.back().workspace_bytes, 2 * elements + (1 << 20));
}

TEST(Convolutions, AnOperandTooLargeToCopyIsComputedByTheLoaders) {
  const Case example{"",
                     "op f(x: f16[m, k], s: f32[k], w: f16[n, k]) -> (y: f16[m, n]) {\n"
                     " y[i, j] = sum[r < k](f16(x[i, r] * s[r]) * w[j, r]) }",
                     {{"m", {1 << 20}}, {"k", {4096}}, {"n", {1024}}}};
  EXPECT_EQ(Space(problem_of(example, Target::parse("sm_80"))).complete({}).knobs.at("load"), "elements");
}

}  // namespace
}  // namespace tilewright::test_support
