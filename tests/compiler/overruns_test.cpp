#include "compiler/overruns.h"

#include <gmock/gmock.h>

#include "compiler/language/language.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> overruns(const std::string& body, SizeRange m = {64, 64}, SizeRange n = {16, 16}) {
  return find_overruns(language::check({"test.tw", "op f(x: f32[m], w: f32[n]) -> (y: f32[m]) {" + body + "}"}),
                       {m, n});
}

TEST(Overruns, AreFoundWhereAnIndexOfAnotherSizeExceedsTheAxis) {
  const auto names_w = ElementsAre(HasSubstr("runs over m = 64, but axis 0 of `w` has n = 16 elements"));
  EXPECT_THAT(overruns("y[i] = x[i] * w[i]"), names_w);
  EXPECT_THAT(overruns("y[i] = sum[r < m](w[r])"), names_w);
  EXPECT_THAT(overruns("y[i] = where(x[i] > 0, w[i], 0.0)"), names_w);
  EXPECT_THAT(overruns("y[i] = w[i]", {1, 64}, {16, 100}), names_w);
  EXPECT_THAT(overruns("for i < n: y[i] = w[i]", {8, 8}), ElementsAre(HasSubstr("writes beyond them are dropped")));
}

TEST(Overruns, LeaveOutWhatFitsOrIsMeant) {
  EXPECT_THAT(overruns("y[i] = w[i]", {16, 16}), IsEmpty());
  EXPECT_THAT(overruns("y[i] = x[i]", {1, 64}), IsEmpty());
  EXPECT_THAT(overruns("y[i] = where(i < n, w[i], 1.0)"), IsEmpty());
  EXPECT_THAT(overruns("y[i] = sum[r < n + 2](w[r]) + w[i % n]"), IsEmpty());
}

TEST(Outline, IgnoresWhatDoesNotChangeTheOperator) {
  const auto outline = [](const std::string& text) { return language::outline({"test.tw", text}, "f"); };
  const std::string first = outline("op f<T = f32>(x: T[n]) -> (y: T[n]) { y[i] = x[i] * 2 + 1 }");
  EXPECT_EQ(outline("op g(a: inout f32[]) { a[] = 1 } # Another.\nop f<T = f16>(x: T[n]) -> (y: T[n]) {\n y[i] = "
                    "(x[i]*2) + 1; }"),
            first);
  EXPECT_NE(outline("op f<T = f32>(x: T[n]) -> (y: T[n]) { y[i] = x[i] * (2 + 1) }"), first);
  EXPECT_NE(outline("op f<T = f32>(x: T[n]) -> (y: T[n]) { y[i] = T(x[i] * 2) + 1 }"), first);
  EXPECT_NE(outline("op f<T = f32>(x: const T[n]) -> (y: T[n]) { y[i] = x[i] * 2 + 1 }"), first);
}

}  // namespace
}  // namespace tilewright
