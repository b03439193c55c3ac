// What ranked reductions mean, by the reference.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/gradient/gradient.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

constexpr double kInf = INFINITY;

Values of_vector(const std::string& type, const std::string& value, const Values& x) {
  return result_of(vector_operator(type, "y[r] = " + value), "y", {std::ssize(x)}, {{"x", x}});
}

Values bounds_of(const ir::Operator& op, const reference::Arguments& call) {
  const reference::Expectation expectation = reference::expect(op, call);
  Values bounds;
  for (const reference::ExpectedElement& element : expectation[0].elements) bounds.push_back(element.bound);
  return bounds;
}

TEST(Ranking, PutsNanFirstAndTiesByIndex) {
  const Values x = {1, -0.0, NAN, kInf, 0.0, 1, -kInf, NAN};
  EXPECT_THAT(of_vector("i32[n]", "argmax[j < n](x[j], r)", x), ElementsAre(2, 7, 3, 0, 5, 1, 4, 6));
  EXPECT_THAT(of_vector("i32[n]", "argmin[j < n](x[j], r)", x), ElementsAre(2, 7, 6, 1, 4, 0, 5, 3));
}

TEST(Ranking, TakesAPlaceOutsideTheTermsAsAnEmptyReduction) {
  EXPECT_THAT(of_vector("i32[4]", "argmax[j < n](x[j], r - 1)", {3, 5}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(of_vector("f32[4]", "min[j < n](x[j], r - 1)", {5, 3}), ElementsAre(kInf, 3, 5, kInf));
  EXPECT_THAT(of_vector("f32[1]", "max[j < n](x[j], r)", {}), ElementsAre(-kInf));
}

TEST(Ranking, SeesWhatALoopHasWritten) {
  const ir::Operator op = checked("op f(s: inout i32[3]) { for i < 3: s[i] = s[i] + max[j < 3](s[j], 1) }");
  EXPECT_THAT(result_of(op, "s", {}, {{"s", {1, 2, 4}}}), ElementsAre(3, 5, 8));
}

TEST(Ranking, LeavesOpenOnlyThePlacesThatRoundingCouldSwap) {
  const ir::Operator op = checked("op f(x: f32[5], w: f32[5]) -> (y: i32[5]) { y[r] = argmax[j < 5](x[j] / w[j], r) }");
  const reference::Arguments call = call_with(op, {}, {{"x", {1, 9, 2, 1, 0.1}}, {"w", {3, 7, 6, 7, 7}}});
  EXPECT_THAT(bounds_of(op, call), ElementsAre(0, 2, 2, 0, 0));
}

TEST(Ranking, HoldsEqualInputsOfOneFunctionToTheirTie) {
  const ir::Operator op = vector_operator("i32[n]", "let e[j < n] = exp(x[j]); y[r] = argmax[j < n](e[j] / 3.0, r)");
  EXPECT_THAT(bounds_of(op, call_with(op, {4}, {{"x", {1, 2, 1, 2}}})), testing::Each(0));
}

TEST(Ranking, SortsARowOnceForAllItsPlaces) {
  constexpr int64_t kLength = 4000;
  const ir::Operator op = vector_operator("f32[n]", "y[r] = min[j < n](x[j], r)");
  const reference::Sampling sampling{.max_elements = kLength, .most_work = 200 * kLength};
  EXPECT_EQ(reference::expect(op, call_with(op, {kLength}), sampling)[0].elements.size(), kLength);
}

TEST(Ranking, SendsEachPlacesGradientToItsTerm) {
  const ir::Operator op = vector_operator("f32[5]", "y[r] = max[j < n](x[j] * x[j], r)");
  EXPECT_THAT(
      result_of(gradient::differentiate(op), "d_x", {4}, {{"x", {2, -3, 1, -2}}, {"d_y", {1, 10, 100, 1000, 7}}}),
      ElementsAre(40, -6, 2000, -400));
}

}  // namespace
}  // namespace tilewright
