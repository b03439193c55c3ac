// What `tune` checks and times its kernels on, and what it says where that falls short.
#include "tests/cli/shell.h"

namespace tilewright::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Checking : public Shell {
 protected:
  std::string tune(const std::string& text, const std::string& options) {
    folder.write("f.tw", text);
    return "tilewright tune f.tw --target host --space 0 --no-fallback -j1 -q --db t.db " + options;
  }

  std::vector<std::string> checks(const std::string& columns) {
    return rows(folder / "t.db", "SELECT DISTINCT " + columns + " FROM results WHERE phase = 'check'");
  }
};

// Each step magnifies the error of the one before, and no step is stored.
constexpr const char* kIllConditioned =
    "op f(x: f32[n]) -> (y: f32[n]) { y[i] = sin(1e4 * sin(1e4 * sin(1e4 * sin(x[i])))) }";

TEST_F(Checking, StoresHowManyElementsWereJudged) {
  succeed(tune("op f(x: f32[c]) -> (y: f32[c]) { y[k] = sum[i < 33, j < 16](x[k]) }", "--shape c=64"));
  EXPECT_THAT(checks("status, judged"), ElementsAre("ok|64"));
}

TEST_F(Checking, JudgesALongOperatorStepByStep) {
  std::string body = "let h0[j < d] = x[j]";
  for (int i = 0; i < 8; ++i) body += fmt::format(" let h{}[j < d] = bf16(sum[r < d](h{}[r] * w[r, j]))", i + 1, i);
  succeed(tune("op f(x: bf16[d], w: bf16[d, d]) -> (y: bf16[d]) { " + body + " y[j] = h8[j] }",
               "--shape d=512 --require-checked"));
  EXPECT_THAT(checks("status, judged > 512"), ElementsAre("ok|1"));
}

TEST_F(Checking, NeverCallsAKernelCheckedThatItCouldNotJudge) {
  expect_mistake(tune(kIllConditioned, "--shape n=64 --require-checked"), "no element of 'y' can be told from a wrong");
  EXPECT_EQ(count(folder / "t.db", "winners"), 0);

  const Result result = attempt(tune(kIllConditioned, "--shape n=64"));
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, AllOf(HasSubstr("could not be checked"), HasSubstr("stored as unchecked")));
  EXPECT_THAT(checks("status, judged"), ElementsAre("unchecked|0"));
  EXPECT_EQ(count(folder / "t.db", "winners"), 1);
}

TEST_F(Checking, DrawsInputsWithinStatedBounds) {
  const std::string text = "op f(x: f32[n], shift: i32) -> (y: f32[n]) { y[i] = sin(x[i] * 1e9 * shift) + x[i] }";
  expect_mistake(tune(text, "--shape n=64 --require-checked"), "--bounds");
  succeed(tune(text, "--shape n=64 --require-checked --bounds shift=0"));
  expect_mistake(tune(text, "--shape n=64 --bounds x=2..1"), "'2..1' is no range");
  expect_mistake(tune(text, "--shape n=64 --bounds x=0...5"), "'0...5' is no range");
  expect_mistake(tune(text, "--shape n=64 --bounds shift=0..1e10"), "'shift' is i32, which cannot hold");
  expect_mistake(tune(text, "--shape n=64 --bounds y=0..1"), "choose from x, shift");
}

TEST_F(Checking, CutsRealDataToEachSizeOfARange) {
  save("g.npy", ElementType::I32, {40}, {3, 1, 2});
  succeed(tune("op f(x: f32[n], g: i32[m]) -> (y: f32[m]) { y[i] = x[g[i]] }", "--shape n=4,m=1..40 --in g=g.npy"));
  EXPECT_THAT(checks("shape, judged"), testing::IsSupersetOf({"n=4,m=40|40", "n=4,m=1|1"}));
}

TEST_F(Checking, NamesTheSizesThatTheBudgetDidNotReach) {
  folder.write("f.tw", "op f(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }");
  const Result result = attempt("tilewright tune f.tw --shape n=1..64 --target host --no-fallback -j1 -q --budget 0");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, AllOf(HasSubstr("the budget ended before"), HasSubstr("n=1..56 took the winner of other")));
}

}  // namespace
}  // namespace tilewright::test
