#include <gmock/gmock.h>

#include "runtime/cuda/driver.h"
#include "runtime/launch/device.h"
#include "tests/tuner/support/old_product.h"

namespace tilewright::test {
namespace {

int capability() { return cuda::device_count() == 0 ? 0 : runtime::describe_gpu(0).capability; }

void expect_both_variants_to_be_right(const std::string& target, ElementType weights) {
  for (const bool is_aligned : {true, false}) {
    const OldProduct product = run_old_product(target, weights, is_aligned);
    EXPECT_THAT(product.config, testing::HasSubstr(is_aligned ? "family=contraction" : "layout=any"));
    EXPECT_EQ(product.found, product.expected) << product.config;
  }
}

TEST(Format1OnGpu, RunsItsHopperKernels) {
  if (capability() != 90) GTEST_SKIP() << "no Hopper GPU";
  expect_both_variants_to_be_right("sm_90a", ElementType::F16);
  expect_both_variants_to_be_right("sm_90a", ElementType::I8);
}

TEST(Format1OnGpu, RunsItsAmpereKernels) {
  if (capability() < 80) GTEST_SKIP() << "no GPU of sm_80 or later";
  expect_both_variants_to_be_right("sm_80", ElementType::F16);
}

}  // namespace
}  // namespace tilewright::test
