#include "tests/schedules/support/chain_cases.h"
#include "tests/schedules/support/checker.h"
#include "tests/schedules/support/step_cases.h"
#include "tests/schedules/support/type_cases.h"
#include "tests/schedules/support/unpacking_cases.h"
#include "tests/schedules/support/wide_cases.h"

namespace tilewright::test_support {
namespace {

template <typename Parameter>
class OnGpu : public testing::TestWithParam<Parameter> {
 protected:
  void SetUp() override {
    if (!gpu_bench()) GTEST_SKIP() << "no GPU";
  }
};

using GpuSchedules = OnGpu<Case>;

TEST_P(GpuSchedules, MatchTheReference) {
  check_case(GetParam(), *gpu_bench(), setting("TILEWRIGHT_TEST_CONFIGS", 10));
}

// A newer card runs this code's PTX.
TEST_P(GpuSchedules, MatchTheReferenceAsAmpereCode) {
  check_case(GetParam(), {Target::parse("sm_80"), gpu_bench()->device, SIZE_MAX},
             setting("TILEWRIGHT_TEST_CONFIGS", 10) / 2);
}

INSTANTIATE_TEST_SUITE_P(General, GpuSchedules, testing::ValuesIn(general_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Types, GpuSchedules, testing::ValuesIn(type_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Fp8, GpuSchedules, testing::ValuesIn(fp8_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Quantising, GpuSchedules, testing::ValuesIn(quantising_cases()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Unpacking, GpuSchedules, testing::ValuesIn(unpacking_cases()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Products, GpuSchedules, testing::ValuesIn(product_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Wide, GpuSchedules, testing::ValuesIn(wide_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Calls, GpuSchedules, testing::ValuesIn(call_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Operands, GpuSchedules, testing::ValuesIn(operand_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Chains, GpuSchedules, testing::ValuesIn(chain_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Relays, GpuSchedules, testing::Values(relay_case()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(LongRows, GpuSchedules, testing::ValuesIn(long_row_cases()),
                         testing::PrintToStringParamName());

using GpuSweeps = OnGpu<Case>;

TEST_P(GpuSweeps, MatchTheReference) {
  check_fused_case(GetParam(), *gpu_bench(), setting("TILEWRIGHT_TEST_CONFIGS", 10));
}

TEST_P(GpuSweeps, MatchTheReferenceAsAmpereCode) {
  check_fused_case(GetParam(), {Target::parse("sm_80"), gpu_bench()->device},
                   setting("TILEWRIGHT_TEST_CONFIGS", 10) / 2);
}

INSTANTIATE_TEST_SUITE_P(Sweeps, GpuSweeps, testing::ValuesIn(sweep_cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(ColumnSums, GpuSweeps, testing::ValuesIn(column_sum_cases()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Scatters, GpuSweeps, testing::ValuesIn(scatter_cases()), testing::PrintToStringParamName());

constexpr int kSeedsInTest = 10;
using GpuRandomOperators = OnGpu<int>;

TEST_P(GpuRandomOperators, MatchTheReference) {
  for (int i = 0; i < kSeedsInTest; ++i) check_random_case(GetParam() + i, *gpu_bench());
}

TEST_P(GpuRandomOperators, ProductsMatchTheReference) {
  for (int i = 0; i < kSeedsInTest / 5; ++i) check_random_case(GetParam() / 5 + i, *gpu_bench(), kProductsAlone);
}

INSTANTIATE_TEST_SUITE_P(Seeds, GpuRandomOperators,
                         testing::Range(0, setting("TILEWRIGHT_TEST_SEEDS", 600), kSeedsInTest),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
