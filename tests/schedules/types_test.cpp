// Each target converts the narrow floats in its own way, so each runs these.
#include <gtest/gtest.h>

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
