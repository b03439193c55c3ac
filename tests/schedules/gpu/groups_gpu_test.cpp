#include <gtest/gtest.h>

#include "tests/schedules/support/checker.h"
#include "tests/schedules/support/group_cases.h"

namespace tilewright::test_support {
namespace {

class GpuGroups : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    if (!gpu_bench()) GTEST_SKIP() << "no GPU";
  }
};

TEST_P(GpuGroups, MatchTheReference) {
  check_fused_case(GetParam(), *gpu_bench(), setting("TILEWRIGHT_TEST_CONFIGS", 6), "grouped");
}

TEST_P(GpuGroups, MatchTheReferenceAsAmpereCode) {
  check_fused_case(GetParam(), {Target::parse("sm_80"), gpu_bench()->device}, 1, "grouped");
}

INSTANTIATE_TEST_SUITE_P(Groups, GpuGroups, testing::ValuesIn(group_cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
