#include <gtest/gtest.h>

#include "tests/schedules/support/checker.h"
#include "tests/schedules/support/form_cases.h"

namespace tilewright::test_support {
namespace {

class GpuForms : public testing::TestWithParam<Case> {};

TEST_P(GpuForms, MatchTheReference) {
  if (!gpu_bench()) GTEST_SKIP() << "no GPU";
  check_case(GetParam(), *gpu_bench(), setting("TILEWRIGHT_TEST_CONFIGS", 6));
}

INSTANTIATE_TEST_SUITE_P(Solved, GpuForms, testing::ValuesIn(solved_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, GpuForms, testing::ValuesIn(disguised_products()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Windows, GpuForms, testing::ValuesIn(window_cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
