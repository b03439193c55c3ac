// Judging a large output by some of its elements.
#include <gmock/gmock.h>

#include "compiler/load.h"
#include "compiler/reference/compare.h"
#include "tests/compiler/helpers.h"
#include "tests/support/random_case.h"

namespace tilewright {
namespace {

using namespace reference;
using testing::HasSubstr;

TEST(Sampling, CoversCornersAndNamesAWrongElement) {
  const ir::Operator op = load_operator("silu_and_mul");
  const Arguments call = call_with(op, {130, 257});
  const ExpectedTensor sample = expect(op, call, {500})[0];
  ASSERT_EQ(sample.elements.size(), 500);
  HostTensor out = interpret(op, call)[2];
  HostTensor gathered(sample.type, {500});
  for (int i = 0; i < 500; ++i) gathered.set_real(i, out.real_at(sample.elements[i].position));
  EXPECT_TRUE(compare_gathered(sample, gathered).passed());
  for (int64_t corner : {0, 256, 129 * 257, 130 * 257 - 1}) out.set_real(corner, 99);
  EXPECT_EQ(compare(sample, out).wrong, 4);
  EXPECT_THAT(compare(sample, out).message, HasSubstr("out[0, 0] is 99"));
}

TEST(Sampling, AgreesWithEvaluatingEverything) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const test_support::RandomCase random = test_support::random_case(seed, {.max_work = 5000});
    const std::vector<HostTensor> results = interpret(random.op, random.calls[1]);
    for (const ExpectedTensor& sample : expect(random.op, random.calls[1], {20, seed})) {
      EXPECT_EQ(compare(sample, results[sample.parameter]).message, "") << random.text;
    }
  }
}

TEST(Sampling, ComputesOnlyWhatTheSampleNeeds) {
  const ir::Operator op = checked(R"(op f() -> (y: i64[n, n]) {
    let t[i < n, j < n] = sum[r < 4](i + j)
    for r < 3, j < n: y[r, j] += t[r, j] + sum[q < n](1)
  })");
  const ExpectedTensor sample = expect(op, call_with(op, {1'000'000}), {100})[0];
  ASSERT_EQ(sample.elements.size(), 100);
  for (const ExpectedElement& element : sample.elements) {
    const auto [row, column] = std::div(element.position, int64_t{1'000'000});
    EXPECT_EQ(element.integer, row < 3 ? 4 * (row + column) + 1'000'000 : 0);
  }
}

}  // namespace
}  // namespace tilewright
