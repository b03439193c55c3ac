// Top-k and sort, without a GPU.
#include <gmock/gmock.h>

#include "tests/schedules/support/emulated_bench.h"
#include "tests/schedules/support/ranking_cases.h"

namespace tilewright::test_support {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Rankings : public testing::TestWithParam<Case> {};

TEST_P(Rankings, MatchTheReferenceOnTheHost) {
  const Space space(problem_of(GetParam(), Target::parse("host")));
  const auto host = runtime::open_host();
  check_configs(GetParam(), space, {space.complete({})}, {Target::parse("host"), host.get(), 0});
}

TEST_P(Rankings, MatchTheReferenceOnHopper) {
  EmulatedBench bench("sm_90a");
  bench.configs_with_views = 0;
  const Space space(problem_of(GetParam(), bench.target));
  std::vector<Config> configs;
  for (const std::string& text : GetParam().configs) configs.push_back(space.complete(Config::parse(text)));
  if (configs.size() < 2) configs.push_back(space.complete({}));
  check_configs(GetParam(), space, configs, bench);
}

INSTANTIATE_TEST_SUITE_P(Cases, Rankings, testing::ValuesIn(ranking_cases()), testing::PrintToStringParamName());

class RandomRankings : public testing::TestWithParam<int> {};

TEST_P(RandomRankings, MatchTheReference) {
  const auto host = runtime::open_host();
  if (GetParam() % 2 == 0) return check_random_case(GetParam(), EmulatedBench("sm_90a"), {.ranks = true});
  check_random_case(GetParam(), {Target::parse("host"), host.get()}, {.ranks = true});
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomRankings, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 100) / 16),
                         testing::PrintToStringParamName());

std::vector<LaunchSummary> launches_of(const std::string& name,
                                       const std::map<std::string, std::vector<int64_t>>& sizes) {
  Case example = *std::ranges::find(ranking_cases(), name, &Case::name);
  example.sizes = sizes;
  const Space space(problem_of(example, Target::parse("sm_90a")));
  SizePoint point;
  for (const SizeRange& range : space.problem().sizes) point.push_back(range.max);
  return space.explain(space.complete({}), point);
}

TEST(Ranking, SharesOneLaunchWithARoutersSoftmax) {
  const std::vector<LaunchSummary> launches = launches_of("Routing", {{"t", {16, 4096}}});
  ASSERT_EQ(launches.size(), 1);
  EXPECT_EQ(launches[0].workspace_bytes, 0);
}

TEST(Ranking, ReadsALongRowInOneLaunchAndFindsValuesAndIndicesInAnother) {
  const std::vector<LaunchSummary> launches = launches_of("TopOfLongRows", {{"m", {32}}, {"n", {151936}}, {"k", {50}}});
  ASSERT_EQ(launches.size(), 2);
  EXPECT_LE(launches[0].workspace_bytes, 151936 * 4);
  EXPECT_THAT(launches[1].writes, testing::UnorderedElementsAre("ids", "top"));
}

TEST(Ranking, KeepsOnlyThePlacesThatACountCanReach) {
  EXPECT_EQ(launches_of("PlaceFromACount", {{"m", {32}}, {"n", {20000}}}).size(), 2);
}

TEST(Ranking, GetsAdviceWhereOnlyDataLimitsItsTerms) {
  EXPECT_THAT(launches_of("RaggedRows", {{"m", {8}}, {"n", {100000}}}),
              Contains(testing::Field(&LaunchSummary::advice, Contains(HasSubstr("line 2: no sort: ")))));
}

}  // namespace
}  // namespace tilewright::test_support
