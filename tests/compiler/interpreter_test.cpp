// The meaning of the language, as the reference gives it.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/load.h"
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

}  // namespace
}  // namespace tilewright
