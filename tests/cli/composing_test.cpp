// Imports, constants and the names of built-ins, from the file to the database and back.
#include "tests/cli/shell.h"

namespace tilewright::test {
namespace {

using testing::ElementsAre;

class Composing : public Shell {
 protected:
  void SetUp() override { save("x.npy", ElementType::F32, {4}, {1, 2, 3, 4}); }

  void tune(const std::string& words) {
    succeed("tilewright tune --shape n=4 --target host --space 0 --no-fallback --db a.db " + words);
  }
  static std::string run(const std::string& words) {
    return "tilewright run --db a.db --in x=x.npy --out y=y.npy " + words;
  }
  std::vector<double> result_of(const std::string& words) {
    succeed(run(words));
    return load("y.npy");
  }
};

TEST_F(Composing, AnEditedImportMakesItsCallersStale) {
  folder.write("lib.tw", "op scale(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }");
  folder.write("f.tw", "import \"lib.tw\" op f(x: f32[n]) -> (y: f32[n]) { y = scale(scale(x)) }");
  tune("f.tw --compile-only");
  succeed("mv lib.tw away; tilewright-measure f --db a.db --no-fallback; mv away lib.tw");
  EXPECT_THAT(result_of("f.tw"), ElementsAre(4, 8, 12, 16));
  succeed("sed -i 's/= 2/= 3/' lib.tw");
  expect_mistake(run("f.tw"), "stale");
  succeed("rm lib.tw");
  EXPECT_THAT(result_of("f --reference"), ElementsAre(4, 8, 12, 16));
}

TEST_F(Composing, EachConstantIsStoredByItself) {
  folder.write("f.tw", "op f<G = 2>(x: f32[n]) -> (y: f32[n / G]) { y[i] = sum[r < G](x[i * G + r]) }");
  tune("f.tw");
  tune("f.tw --type G=4");
  EXPECT_THAT(result_of("f"), ElementsAre(3, 7));
  EXPECT_THAT(result_of("f --type G=4"), ElementsAre(10));
  succeed("tilewright db export --db a.db -o b.db && mv b.db a.db");
  EXPECT_THAT(result_of("f --type G=2"), ElementsAre(3, 7));
  expect_mistake(run("f"), "choose with --type G=");
}

TEST_F(Composing, ALaterBuiltinGivesWayToAStoredOperator) {
  folder.write(
      "f.tw",
      "op rope(x: f32[n]) -> (y: f32[n]) { y[i] = -x[i] } op softmax(x: f32[n]) -> (y: f32[n]) { y = rope(x) }");
  tune("f.tw:rope");
  tune("f.tw:softmax");
  EXPECT_THAT(result_of("rope"), ElementsAre(-1, -2, -3, -4));
  EXPECT_EQ(attempt(run("softmax")).status, 2);
}

}  // namespace
}  // namespace tilewright::test
