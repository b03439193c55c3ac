#include <gtest/gtest.h>

#include "tests/schedules/support/checker.h"
#include "tests/schedules/support/ranking_cases.h"

namespace tilewright::test_support {
namespace {

class GpuRankings : public testing::TestWithParam<Case> {};

TEST_P(GpuRankings, MatchTheReference) {
  if (!gpu_bench()) GTEST_SKIP() << "no GPU";
  Bench bench = *gpu_bench();
  bench.configs_with_views = 1;
  check_case(GetParam(), bench, setting("TILEWRIGHT_TEST_CONFIGS", 10));
}

INSTANTIATE_TEST_SUITE_P(Cases, GpuRankings, testing::ValuesIn(ranking_cases()), testing::PrintToStringParamName());

class GpuRandomRankings : public testing::TestWithParam<int> {};

TEST_P(GpuRandomRankings, MatchTheReference) {
  if (!gpu_bench()) GTEST_SKIP() << "no GPU";
  check_random_case(GetParam(), *gpu_bench(), {.ranks = true});
}

INSTANTIATE_TEST_SUITE_P(Seeds, GpuRandomRankings, testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 600) / 10),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
