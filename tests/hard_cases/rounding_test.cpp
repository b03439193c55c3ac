// Results that hang on one rounding. The reference's bounds would let them go either way, so they are spelled out.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/hard_cases/on_each_device.h"
#include "tests/hard_cases/stored_case.h"

namespace tilewright::test_support {
namespace {

// Of the last parameter.
std::vector<double> results_of(const Case& example, const Bench& bench) {
  const StoredCase stored(example, bench);
  const StoredCall call(stored, arguments_of(example, stored.space.problem().op, 0));
  call.launch();
  bench.device->synchronize();
  const DLTensor& output = call.arguments.back();
  reference::HostTensor result(stored.signature.parameters.back().type, {output.shape, output.shape + output.ndim});
  bench.device->download(result.data(), static_cast<std::byte*>(output.data), result.byte_count());
  std::vector<double> values;
  for (int64_t i = 0; i < result.element_count(); ++i) values.push_back(result.real_at(i));
  return values;
}

constexpr int64_t kRow = 1 << 14;
constexpr int64_t kPeak = 777;

Case softmax_of(const std::string& name, const std::string& type, const std::string& logit, const char* config) {
  return {
      name,
      "op f<T = f32>(x: T[m, n]) -> (y: T[m, n]) {\n  let z[i < m, j < n] = " + logit +
          "\n  let p[i < m, j < n] = exp(z[i, j] - max[r < n](z[i, r]))\n  y[i, j] = p[i, j] / sum[r < n](p[i, r]) }",
      {{"m", {2}}, {"n", {kRow}}},
      "T=" + type,
      {config},
      {{"x", [](int64_t at, double drawn) { return at % kRow == kPeak ? 1.7183 : drawn / 16; }}}};
}

using SoftmaxOfHugeLogits = OnEachDevice;

TEST_P(SoftmaxOfHugeLogits, IsOneHot) {
  std::vector<double> expected(2 * kRow);
  expected[kPeak] = expected[kRow + kPeak] = 1;
  EXPECT_TRUE(results_of(example(), bench) == expected);
}

INSTANTIATE_ON_EACH_DEVICE(SoftmaxOfHugeLogits,
                           std::vector<Case>({
                               softmax_of("Scaled", "f32", "x[i, j] * 3e11", "family=rows,parts=1"),
                               softmax_of("ScaledInParts", "f32", "x[i, j] * 3e11", "family=rows,parts=16"),
                               softmax_of("Biased", "f32", "x[i, j] * 3e11 + x[i, 0] * 1e11", "family=rows,parts=16"),
                               softmax_of("Divided", "f16", "x[i, j] / 3e-12", "family=rows,parts=16"),
                               softmax_of("Capped", "f16", "3e11 * tanh(x[i, j])", "family=rows,parts=16"),
                           }));

Case narrowing(const std::string& name, const std::string& types, const std::string& statement, double value) {
  return {name,         "op f<S = f64, T = bf16>(x: S[n]) -> (y: T[n]) { " + statement + " }",
          {{"n", {9}}}, types,
          {},           {{"x", [=](int64_t, double) { return value; }}}};
}

using JustAboveATie = OnEachDevice;

// Each value is a power of two, plus half a step and a little that f32 would drop.
TEST_P(JustAboveATie, IsRoundedOnce) {
  const double value = example().edits.at("x")(0, 0);
  const double step = example().types.ends_with("bf16") ? 0x1p-7 : 0x1p-10;
  EXPECT_THAT(results_of(example(), bench), testing::Each(std::exp2(std::floor(std::log2(value))) * (1 + step)));
}

INSTANTIATE_ON_EACH_DEVICE(JustAboveATie,
                           std::vector<Case>({
                               narrowing("ToBf16", "T=bf16", "y[i] = x[i]", 4 + 0x1p-6 + 0x1p-35),
                               narrowing("ToF16", "T=f16", "y[i] = x[i]", 4 + 0x1p-9 + 0x1p-35),
                               narrowing("InAFor", "T=bf16", "for i < n: y[n - 1 - i] = x[i]", 4 + 0x1p-6 + 0x1p-35),
                               narrowing("FromAnInteger", "S=i64,T=bf16", "y[i] = x[i]", 0x1p30 + 0x1p22 + 1),
                           }));

}  // namespace
}  // namespace tilewright::test_support
