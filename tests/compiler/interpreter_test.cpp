// The meaning of the language, as the reference gives it.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/gradient/gradient.h"
#include "compiler/load.h"
#include "compiler/reference/evaluator.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::IsNan;

Values run(const std::string& type, const std::string& statements, const Values& x) {
  return result_of(vector_operator(type, statements), "y", {std::ssize(x)}, {{"x", x}});
}

TEST(Interpreter, FollowsTheRulesForIntegers) {
  EXPECT_THAT(run("i64[n]", "y[i] = -7 / i64(x[i])", {2, -2, 0}), ElementsAre(-4, 3, 0));
  EXPECT_THAT(run("i64[n]", "y[i] = -7 % i64(x[i])", {2, -2, 0}), ElementsAre(1, -1, 0));
  EXPECT_THAT(run("i32[n]", "y[i] = i32(x[i])", {-1.9, NAN, INFINITY}), ElementsAre(-1, 0, INT32_MAX));
  EXPECT_THAT(run("u8[n]", "y[i] = i64(x[i]) * 100", {-1, 2, 3}), ElementsAre(0, 200, 255));
  EXPECT_THAT(run("i64[n]", "y[i] = i64(x[i]) + 1", {1e30}), ElementsAre(-0x1p63));
}

TEST(Interpreter, ReducesOverNothing) {
  EXPECT_THAT(run("f32[]", "y[] = sum[j < n](x[j]) + 2 * prod[j < n - 1](x[j])", {}), ElementsAre(2));
  EXPECT_THAT(run("f32[]", "y[] = max[j < n](x[j])", {}), ElementsAre(-INFINITY));
  EXPECT_THAT(run("i64[]", "y[] = min[j < n](i8(x[j]))", {}), ElementsAre(127));
  EXPECT_THAT(run("bool[n]", "y[i] = max[j < i](x[j] > 0)", {0, 1, 0}), ElementsAre(0, 0, 1));
}

TEST(Interpreter, GivesArgmaxTheFirstOfTiesAndNanAboveAll) {
  EXPECT_THAT(run("i64[]", "y[] = argmax[j < n](x[j])", {1, 5, 5}), ElementsAre(1));
  EXPECT_THAT(run("i64[]", "y[] = argmin[j < n](x[j])", {-INFINITY, NAN, NAN}), ElementsAre(1));
  EXPECT_THAT(run("i64[]", "y[] = argmax[j < n](x[j])", {-INFINITY, -INFINITY}), ElementsAre(0));
  EXPECT_THAT(run("i64[]", "y[] = argmax[a < 2, b < 3](x[b * 2 + a])", {0, 9, 0, 0, 0, 0}), ElementsAre(3));
  EXPECT_THAT(run("f32[]", "y[] = max[j < n](x[j])", {1, NAN, 2}), ElementsAre(IsNan()));
}

TEST(Interpreter, JudgesEachAxisForRange) {
  EXPECT_THAT(run("f32[n]", "let t[a < 2, b < 2] = 7.0 y[i] = t[0, i64(x[i])]", {1, 2, -1}), ElementsAre(7, 0, 0));
  EXPECT_THAT(run("i32[2]", "for i < n: y[i64(x[i])] += 1", {1, 2, -1, 1}), ElementsAre(0, 2));
}

TEST(Interpreter, RoundsOutputsButNotLets) {
  EXPECT_THAT(run("f16[n]", "y[i] = x[i] y[i] = y[i] - 2048", {2049}), ElementsAre(0));
  EXPECT_THAT(run("f16[n]", "let t[i < n] = x[i] y[i] = t[i] - 2048", {2049}), ElementsAre(1));
  EXPECT_THAT(run("f16[]", "for i < n: y[] += x[i]", {2048, 1, 1}), ElementsAre(2050));
  EXPECT_THAT(run("i8[]", "for i < n: y[] += i64(x[i])", {100, 100, -100}), ElementsAre(27));
}

TEST(Interpreter, RunsLoopsInOrderAndDefinitionsAtOnce) {
  EXPECT_THAT(run("f32[n]", "y[i] = x[i] y[i] += y[i - 1]", {1, 2, 3}), ElementsAre(1, 3, 5));
  EXPECT_THAT(run("f32[n]", "y[i] = x[i] for i < n: y[i] += y[i - 1]", {1, 2, 3}), ElementsAre(1, 3, 6));
  EXPECT_THAT(run("f32[n]", "for i < n: y[i] = x[i] + sum[j < n](y[j])", {1, 2, 3}), ElementsAre(1, 3, 7));
  EXPECT_THAT(run("f32[2, n]", "for i < n, j < i: y[j, i / 2] = x[i]", {1, 2, 3}), ElementsAre(2, 3, 0, 0, 3, 0));
  EXPECT_THAT(result_of(load_operator("delay_line"), "samples", {3}, {{"samples", {4, 8, 2}}, {"delays", {5, -1, 1}}}),
              ElementsAre(4, 5, 3.5));
}

TEST(Interpreter, GivesEachLaneTheEstimateThatItGetsAlone) {
  const ir::Operator forward = checked(R"(op f(x: bf16[40, 9], w: f16[3, 40, 3], ids: i32[9]) -> (y: bf16[3, 9]) {
    let scaled[c < 40, p < 9] = bf16(x[c, p] / sqrt(sum[q < 9](x[c, q] * x[c, q])))
    let chosen[c < 40, p < 9] = where(scaled[c, p] * 3.0 > scaled[c, p] + 2.0 * x[c, 0], scaled[c, ids[p]], x[c, i64(exp(0.0 * x[c, p]))])
    let pooled[c < 40, p < 9] = max[t < 2](chosen[c, p + t - 1])
    y[o, p] = sum[c < 40, t < 3](where((p + t) % 2 == 0, pooled[c, (p + t) / 2], 0.0) * w[o, c, t])
  })");
  for (const ir::Operator& op : {forward, gradient::differentiate(forward)}) {
    const reference::Arguments call = call_with(op, {});
    reference::Program alone(op, call);
    for (reference::Step& step : alone.steps) step.lanes = {};
    reference::Evaluator evaluator(alone);
    for (const reference::ExpectedTensor& expected : reference::expect(op, call)) {
      for (const reference::ExpectedElement& element : expected.elements) {
        const reference::Estimate estimate = evaluator.element(*alone.results.at(expected.parameter), element.position);
        ASSERT_DOUBLE_EQ(element.real, estimate.real) << expected.name << element.position;
        ASSERT_DOUBLE_EQ(element.bound, estimate.error) << expected.name << element.position;
      }
    }
  }
}

}  // namespace
}  // namespace tilewright
