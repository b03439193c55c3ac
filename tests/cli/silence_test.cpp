// Nothing is dropped, replaced or given up without a word.
#include "tests/cli/shell.h"

namespace tilewright::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Silence : public Shell {
 protected:
  Silence() {
    folder.write("a.tw", "op f<T = f32>(x: T[n]) -> (y: T[n]) { y[i] = 2 * x[i] }");
    folder.write("b.tw", "op f<T = f32>(x: T[n]) -> (y: T[n]) { y[i] = 5 * x[i] }");
    save("x.npy", ElementType::F32, {4}, {1});
  }

  static std::string tune(const std::string& words) {
    return "tilewright tune --target host --space 0 --no-fallback -j1 -q " + words + "\n";
  }

  std::string warnings(const std::string& command) {
    const Result result = attempt(command);
    EXPECT_EQ(result.status, 0) << command << "\n" << result.err;
    return result.err;
  }
};

TEST_F(Silence, TwoOperatorsOfOneNameAreBothNamed) {
  folder.write("j.toml", "shape = 'n=4'\n[[job]]\nop = 'a.tw'\n[[job]]\nop = 'b.tw'\n");
  EXPECT_THAT(warnings(tune("j.toml --compile-only --limit 1 --db j.db")), HasSubstr("a.tw and b.tw define different"));
  EXPECT_EQ(warnings(tune("a.tw --shape n=4 --db a.db") + tune("b.tw --shape n=8 --db b.db")), "");
  EXPECT_THAT(warnings("tilewright db merge b.db a.db --db m.db"),
              AllOf(HasSubstr("f<T=f32> of a.db is now stale"), HasSubstr("the f of b.db is another text")));
  EXPECT_THAT(warnings(tune("a.tw --shape n=4 --db b.db")),
              AllOf(HasSubstr("f<T=f32> of b.db is now stale"), HasSubstr("the f of a.tw is another text")));
}

TEST_F(Silence, TheGradientAndOtherTypesOfAnEarlierTextAreStale) {
  succeed(tune("a.tw.grad --shape n=4 --db t.db") + tune("a.tw --type T=f64 --shape n=4 --db t.db"));
  folder.write("a.tw", "# The same.\nop f<T = f16>(x: T[n]) -> (y: T[n]) { y[i] = (2 * x[i]) }");
  EXPECT_EQ(warnings(tune("a.tw --shape n=4 --db t.db")), "");
  EXPECT_EQ(count(folder / "t.db", "winners"), 3);
  succeed("tilewright db export --db t.db -o old.db");

  EXPECT_THAT(warnings(tune("b.tw --shape n=4 --db t.db")), HasSubstr("f.grad<T=f32> of t.db is now stale"));
  succeed("tilewright db export --db t.db -o new.db; tilewright db merge new.db old.db --db merged.db");
  for (const char* file : {"t.db", "new.db", "merged.db"}) {
    EXPECT_THAT(rows(folder / file, "SELECT operator, types FROM winners"), ElementsAre("f|T=f32")) << file;
  }
  expect_mistake("tilewright bench f.grad --shape n=4 --db t.db", "f.grad<T=f32> is stale");
  expect_mistake("tilewright bench a.tw --type T=f64 --shape n=4 --db t.db", "f<T=f64> is stale");
}

TEST_F(Silence, AnExportIgnoresTheLogOfAnEarlierFile) {
  succeed(tune("a.tw --shape n=4 --db a.db"));
  {
    const tuner::Store killed(folder / "out.db");
    succeed("cp out.db-wal log");
  }
  succeed("rm out.db; mv log out.db-wal; tilewright db export --db a.db -o out.db");
  EXPECT_THAT(rows(folder / "out.db", "SELECT shape FROM winners"), ElementsAre("n=4"));
}

TEST_F(Silence, FlagsThatDoNothingAreNamed) {
  EXPECT_THAT(warnings(tune("a.tw --shape n=4 --limit 1 --devices 3 --prefetch-const")),
              AllOf(HasSubstr("--limit has no effect"), HasSubstr("--devices names GPUs"),
                    HasSubstr("--prefetch-const has no effect")));
  EXPECT_THAT(warnings("tilewright db show --shape rows=1"), HasSubstr("no winner has a size 'rows'"));
  EXPECT_THAT(warnings("tilewright db show --shape n=5"), HasSubstr("no interval holds n=5"));
  EXPECT_THAT(warnings("tilewright db prune --format csv"), HasSubstr("--format has no effect"));
}

TEST_F(Silence, CompileOnlyGivesTheCommandThatMeasuresWithItsSettings) {
  const std::string measure = "tilewright-measure f --db t.db --in x=x.npy --method wall";
  EXPECT_THAT(warnings(tune("a.tw --in x=x.npy --method wall --compile-only --db t.db")), HasSubstr(measure));
  succeed(measure);
  EXPECT_THAT(rows(folder / "t.db", "SELECT method, inputs != '' FROM tunings"), ElementsAre("wall|1"));
}

TEST_F(Silence, AStoredLetBeyondMemoryIsRefusedBeforeAnyWork) {
  folder.write("big.tw", R"(op big(x: f32[n]) -> (y: f32[n]) {
      let t[i < n, j < n] = 0.0  for i < n, j < n: t[i, j] = t[i, j - 1] + x[j]  y[i] = t[i, i] })");
  expect_mistake(tune("big.tw --shape n=10000000 --db t.db"), "of it to store `t`");
  EXPECT_FALSE(std::filesystem::exists(folder / "t.db"));
}

TEST_F(Silence, AnIndexThatOverrunsAnotherSizeIsNamedButNotInItsGradient) {
  folder.write("w.tw", "op g(x: f32[m], w: f32[n]) -> (y: f32[m]) { y[i] = x[i] * w[i] }");
  EXPECT_THAT(warnings("tilewright space w.tw --shape m=64,n=16 --space 0 -q"), HasSubstr("`w` has n = 16"));
  EXPECT_EQ(warnings("tilewright space w.tw.grad --shape m=16,n=64 --space 0 -q"), "");
}

TEST_F(Silence, ABrokenOrOldDriverGivesItsOwnErrorAndNothingIsRecorded) {
  const std::string command =
      " TILEWRIGHT_CUDA_DRIVER='" EMULATED_DRIVER "' tilewright tune a.tw --shape n=4 --space 0";
  expect_mistake("EMULATED_START=803" + command, "cannot start the NVIDIA driver");
  expect_mistake("EMULATED_VERSION=12040" + command, "is for CUDA 12.4, and the kernels need CUDA 13");
  EXPECT_FALSE(std::filesystem::exists(folder / "tilewright.db"));
  EXPECT_THAT(warnings("EMULATED_START=100" + command + " --no-fallback"), HasSubstr("no GPU is present"));
}

TEST_F(Silence, AFullTemporaryFolderIsNamed) {
  const std::string in_small_folder = "mkdir -p small; unshare -rm sh -ec 'mount -t tmpfs -o size=16k none small; ";
  if (attempt(in_small_folder + "'").status != 0) GTEST_SKIP() << "no right to mount a small file system";
  const Result result = attempt(in_small_folder + "TMPDIR=$PWD/small " + tune("a.tw --shape n=4") + "'");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("is full; free some space, or set TMPDIR"));
}

}  // namespace
}  // namespace tilewright::test
