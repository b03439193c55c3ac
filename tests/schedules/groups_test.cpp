// Products whose weights data chooses: that they are right in the emulator, and what launches they take.
#include <gmock/gmock.h>

#include "tests/schedules/support/emulated_bench.h"
#include "tests/schedules/support/group_cases.h"

namespace tilewright::test_support {
namespace {

using testing::ElementsAre;

class EmulatedGroups : public testing::TestWithParam<Case> {};

TEST_P(EmulatedGroups, MatchTheReferenceOnHopper) {
  EmulatedBench bench("sm_90a");
  bench.configs_with_views = setting("TILEWRIGHT_TEST_CONFIGS", 0);
  check_fused_case(GetParam(), bench, setting("TILEWRIGHT_TEST_CONFIGS", 1), "grouped");
}

INSTANTIATE_TEST_SUITE_P(Groups, EmulatedGroups, testing::ValuesIn(group_cases()), testing::PrintToStringParamName());

const Case& group_case(const std::string& name) { return *std::ranges::find(group_cases(), name, &Case::name); }

TEST(EmulatedGroupsOnAmpere, MatchTheReference) {
  for (const char* name : {"FromEnds", "Gradient"})
    check_fused_case(group_case(name), EmulatedBench("sm_80"), 1, "grouped");
}

// What each launch of the default candidate writes, with a star where it uses tensor cores.
std::vector<std::string> launches_of(Case example, const std::map<std::string, std::vector<int64_t>>& sizes) {
  example.sizes = sizes;
  const Space space(problem_of(example, Target::parse("sm_80")));
  SizePoint point;
  for (const SizeRange& range : space.problem().sizes) point.push_back(range.max);
  std::vector<std::string> launches;
  for (const LaunchSummary& launch : space.explain(space.complete({}), point))
    launches.push_back(launch.writes.back() + (launch.tensor_cores ? "*" : ""));
  return launches;
}

TEST(Groups, ALayerSortsOnceAndKeepsItsHiddenRowsSorted) {
  EXPECT_THAT(launches_of(group_case("Layer"), {{"t", {128}}, {"h", {1024}}, {"f", {512}}, {"e", {16}}, {"k", {4}}}),
              ElementsAre("place", "operand", "tiles", "sorted*", "tiles", "sorted*", "y"));
}

}  // namespace
}  // namespace tilewright::test_support
