#include <gtest/gtest.h>

#include "tests/schedules/support/checker.h"
#include "tests/schedules/support/convolution_cases.h"

namespace tilewright::test_support {
namespace {

class GpuConvolutions : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    if (!gpu_bench()) GTEST_SKIP() << "no GPU";
  }
};

TEST_P(GpuConvolutions, MatchTheReference) {
  check_case(GetParam(), *gpu_bench(), setting("TILEWRIGHT_TEST_CONFIGS", 6));
}

TEST_P(GpuConvolutions, MatchTheReferenceAsAmpereCode) {
  check_case(GetParam(), {Target::parse("sm_80"), gpu_bench()->device}, 3);
}

INSTANTIATE_TEST_SUITE_P(Convolutions, GpuConvolutions, testing::ValuesIn(convolution_cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
