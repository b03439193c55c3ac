// Scans and recurrences in one pass, and long rows whose statistics take one.
#include <gtest/gtest.h>

#include "tests/schedules/support/chain_cases.h"
#include "tests/schedules/support/emulated_bench.h"

namespace tilewright::test_support {
namespace {

void check_chosen(const Case& example, const Bench& bench, const std::vector<std::string>& texts) {
  const Space space(problem_of(example, bench.target));
  std::vector<Config> configs;
  configs.reserve(texts.size());
  for (const std::string& text : texts) {
    EXPECT_TRUE(space.fits(Config::parse(text))) << text;
    configs.push_back(space.complete(Config::parse(text)));
  }
  check_configs(example, space, configs, bench);
}

class Chains : public testing::TestWithParam<Case> {};

TEST_P(Chains, MatchTheReferenceOnTheHost) {
  check_chosen(GetParam(), {Target::parse("host"), runtime::open_host().get(), 0}, {""});
}

TEST_P(Chains, MatchTheReferenceOnEmulatedHopper) {
  check_chosen(GetParam(), EmulatedBench("sm_90a"), GetParam().configs);
}

INSTANTIATE_TEST_SUITE_P(Recurrences, Chains, testing::ValuesIn(chain_cases()), testing::PrintToStringParamName());

TEST(FusedChains, LeaveOutWhatNeedsATotalInEveryTurn) {
  const Case example{"",
                     "op f(x: f32[n]) -> (y: f32[n], last: f32[]) { let h[j < n] = sum[r < j + 1](x[r] * x[r])\n"
                     " last[] = h[n - 1]\n y[j] = h[j] / last[] }",
                     {{"n", {200}}}};
  check_chosen(example, EmulatedBench("sm_90a"), {"layout=fused"});
}

TEST(Relays, MatchTheReferenceOnEmulatedHopper) {
  check_chosen(relay_case(), EmulatedBench("sm_90a"), relay_case().configs);
}

class LongRows : public testing::TestWithParam<Case> {};

TEST_P(LongRows, MatchTheReferenceOnTheHost) {
  check_chosen(GetParam(), {Target::parse("host"), runtime::open_host().get(), 0}, GetParam().host_configs);
}

TEST_P(LongRows, MatchTheReferenceOnEmulatedHopper) {
  check_chosen(GetParam(), EmulatedBench("sm_90a"), GetParam().configs);
}

INSTANTIATE_TEST_SUITE_P(Online, LongRows, testing::ValuesIn(long_row_cases()), testing::PrintToStringParamName());

class ColumnSums : public testing::TestWithParam<Case> {};

TEST_P(ColumnSums, MatchTheReferenceOnEmulatedHopper) {
  check_chosen(GetParam(), EmulatedBench("sm_90a"), {"layout=fused," + GetParam().configs[0]});
}

INSTANTIATE_TEST_SUITE_P(BesideRows, ColumnSums, testing::ValuesIn(column_sum_cases()),
                         testing::PrintToStringParamName());

std::vector<LaunchSummary> default_launches(Case example, const std::map<std::string, int64_t>& sizes) {
  example.range_ends.clear();
  for (auto& [name, values] : example.sizes) values = {sizes.at(name)};
  const Space space(problem_of(example, Target::parse("sm_90a")));
  SizePoint point;
  for (const SizeRange& range : space.problem().sizes) point.push_back(range.max);
  return space.explain(space.complete({}), point);
}

TEST(LargeChains, AreOneLaunchWithoutWorkspace) {
  for (const Case& example : chain_cases()) {
    // Its turns run in order, so the maximum may be quicker in a launch of its own.
    if (example.name == "NonlinearInPlace") continue;
    const int64_t n = example.sizes.contains("l") ? 16 : 4096;
    const auto launches =
        default_launches(example, {{"m", 1024}, {"n", n}, {"b", 8}, {"d", 32768}, {"l", 512}, {"k", 64}, {"v", 8192}});
    ASSERT_EQ(launches.size(), 1) << example.name;
    EXPECT_EQ(launches[0].workspace_bytes, 0) << example.name;
  }
}

TEST(LargeChains, HaveGradientsThatAreChains) {
  for (Case example : {chain_cases()[0], chain_cases()[1], chain_cases()[3], chain_cases()[4]}) {
    example.source += ".grad";
    double microseconds = 0;
    for (const LaunchSummary& launch : default_launches(example, {{"m", 1024}, {"n", 4096}}))
      microseconds += launch.estimate_us;
    // A few passes over 4 million elements; a quadratic one would take thousands.
    EXPECT_LT(microseconds, 100) << example.name;
  }
}

TEST(FewLongRows, AreReadTwiceByTheWholeCard) {
  for (const Case& example : {long_row_cases()[0], long_row_cases()[1]})
    EXPECT_EQ(default_launches(example, {{"m", 2}, {"n", 1 << 24}}).size(), 3) << example.name;
}

TEST(FewLongRows, AreReadTwiceInTheGradientOfAResponseNorm) {
  const Case& example = *std::ranges::find(long_row_cases(), "GradientOfAResponseNorm", &Case::name);
  const auto is_long = [](const LaunchSummary& launch) { return launch.estimate_us > 50; };
  EXPECT_EQ(std::ranges::count_if(default_launches(example, {{"n", 1 << 21}}), is_long), 2);
}

TEST(FewLongRows, AreScannedByTheWholeCardInOneLaunch) {
  const auto launches = default_launches(chain_cases()[0], {{"m", 2}, {"n", 1 << 24}});
  ASSERT_EQ(launches.size(), 1);
  EXPECT_LT(launches[0].estimate_us, 150);
}

}  // namespace
}  // namespace tilewright::test_support
