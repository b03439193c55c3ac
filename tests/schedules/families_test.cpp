// Without a GPU: every case runs on the host, and its GPU code assembles.
#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {
namespace {

class Schedules : public testing::TestWithParam<Case> {};

TEST_P(Schedules, MatchTheReferenceOnTheHost) {
  check_case(GetParam(), {Target::parse("host"), runtime::open_host().get()}, setting("TILEWRIGHT_TEST_CONFIGS", 4));
}

TEST_P(Schedules, AssembleForHopper) {
  check_case(GetParam(), {Target::parse("sm_90a")}, setting("TILEWRIGHT_TEST_CONFIGS", 2));
}
TEST_P(Schedules, AssembleForAmpere) { check_case(GetParam(), {Target::parse("sm_80")}, 1); }

INSTANTIATE_TEST_SUITE_P(General, Schedules, testing::ValuesIn(general_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, Schedules, testing::ValuesIn(product_cases()), testing::PrintToStringParamName());

// Each test takes this many seeds, so that a failure names a short run.
constexpr int kSeedsInTest = 10;

class RandomOperators : public testing::TestWithParam<int> {};

TEST_P(RandomOperators, MatchTheReferenceOnTheHost) {
  const auto host = runtime::open_host();
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, {Target::parse("host"), host.get()});
}

TEST_P(RandomOperators, AssembleForHopper) {
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, {Target::parse("sm_90a")});
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomOperators, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 100), kSeedsInTest),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
