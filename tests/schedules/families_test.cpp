// Without a GPU: every case runs on the host, and its GPU code assembles and runs in the emulator.
#include "tests/schedules/support/emulated_bench.h"

namespace tilewright::test_support {
namespace {

class Schedules : public testing::TestWithParam<Case> {};

TEST_P(Schedules, MatchTheReferenceOnTheHost) {
  check_case(GetParam(), {Target::parse("host"), runtime::open_host().get()}, setting("TILEWRIGHT_TEST_CONFIGS", 4));
}

TEST_P(Schedules, MatchTheReferenceOnEmulatedHopper) {
  check_case(GetParam(), EmulatedBench("sm_90a"), setting("TILEWRIGHT_TEST_CONFIGS", 2));
}
TEST_P(Schedules, MatchTheReferenceOnEmulatedAmpere) { check_case(GetParam(), EmulatedBench("sm_80"), 1); }

INSTANTIATE_TEST_SUITE_P(General, Schedules, testing::ValuesIn(general_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, Schedules, testing::ValuesIn(product_cases()), testing::PrintToStringParamName());

// Each test takes this many seeds, so that a failure names a short run.
constexpr int kSeedsInTest = 10;

class RandomOperators : public testing::TestWithParam<int> {};

TEST_P(RandomOperators, MatchTheReferenceOnTheHost) {
  const auto host = runtime::open_host();
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, {Target::parse("host"), host.get()});
}

TEST_P(RandomOperators, MatchTheReferenceOnEmulatedHopper) {
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, EmulatedBench("sm_90a"));
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomOperators, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 100), kSeedsInTest),
                         testing::PrintToStringParamName());

class RandomProducts : public testing::TestWithParam<int> {};

TEST_P(RandomProducts, MatchTheReferenceOnEmulatedGpus) {
  check_random_case(GetParam(), EmulatedBench(GetParam() % 4 == 3 ? "sm_80" : "sm_90a"), kProductsAlone);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProducts, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 100) / 5),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
