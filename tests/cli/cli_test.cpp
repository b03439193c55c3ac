#include "tests/cli/shell.h"

namespace tilewright::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using enum ElementType;

class Cli : public Shell {
 protected:
  void tune_doubling(const std::string& options = "--no-fallback") {
    folder.write("my op.tw", "op twice(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }");
    succeed("tilewright tune 'my op.tw' --shape n=1..4 --space 0 --db t.db " + options);
    save("x.npy", F32, {3}, {1, 2, 3});
  }

  const std::string run_doubling = "tilewright run 'my op.tw' --db t.db --in x=x.npy --out y=y.npy ";
};

TEST_F(Cli, ChecksAFile) {
  folder.write("good.tw", "op f(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }");
  folder.write("bad.tw", "op f(x: f32[n]) -> (y: f32[n]) {\n  y[i] = z[i]\n}");
  EXPECT_THAT(succeed("tilewright check good.tw"), HasSubstr("f is well formed"));
  expect_mistake("tilewright check bad.tw", "bad.tw:2:10");
  expect_mistake("tilewright check none.tw", "none.tw");
}

TEST_F(Cli, RefusesMistakesWithStatusTwoAndMakesNoFile) {
  const std::string tune = "tilewright tune matmul --db t.db --shape ";
  expect_mistake("tilewright", "--help");
  expect_mistake("tilewright tune nothing --shape m=1", "nothing");
  expect_mistake(tune + "m=1", "no value for k, n");
  expect_mistake(tune + "m=1,k=1,n=1 --space 3", "from 0 to 2");
  expect_mistake(tune + "m=1,k=1,n=1 --budget soon", "--budget");
  expect_mistake(tune + "m=1,k=1,n=1 --method sundial", "graph, events, wall");
  expect_mistake(tune + "m=1,k=1,n=1 --config colour=red", "colour");
  expect_mistake(tune + "m=1,k=1,n=1 --shard 2/2", "--shard");
  expect_mistake(tune + "m=1,k=1,n=1 --target sm_90a", "--compile-only");
  expect_mistake(tune + "m=1000000,k=1000000,n=1000000", "the limit is");
  expect_mistake("tilewright db best --db t.db", "no database");
  expect_mistake("tilewright db merge none.db --db t.db", "none.db");
  EXPECT_FALSE(std::filesystem::exists(folder / "t.db"));
}

TEST_F(Cli, ListsCandidatesAndEmitsTheSameTextTwice) {
  const std::string problem = " matmul --shape 'm=16, k=256, n=128' --target sm_90a ";
  EXPECT_EQ(succeed("tilewright space" + problem + "--space 0 --format csv | wc -l"), "2\n");
  EXPECT_THAT(succeed("tilewright space" + problem + "--format json"), StartsWith("[\n  {\"config\":"));
  EXPECT_THAT(succeed("tilewright space" + problem + "--space 0 --config parts=2,split=workspace"),
              HasSubstr("split=workspace"));
  const std::string ptx = succeed("tilewright compile" + problem + "--config parts=2 --emit ptx");
  EXPECT_THAT(ptx, HasSubstr(".target sm_90a"));
  succeed("tilewright compile" + problem + "--config parts=2 --emit ptx -o out.ptx");
  EXPECT_EQ(folder.read("out.ptx"), ptx);
  EXPECT_THAT(succeed("tilewright compile" + problem + "--config family=contraction --emit tiles"),
              HasSubstr("acquire ring 0"));
}

TEST_F(Cli, TunesRunsAndTimesAQuantisedMatmul) {
  const Result tuned = attempt("tilewright tune quant_matmul --shape m=1..8,k=64,n=2 --budget 3s --db t.db");
  EXPECT_THAT(tuned.err, HasSubstr("target: host"));
  EXPECT_THAT(tuned.out, HasSubstr("quant_matmul  T=f16"));
  save("x.npy", F16, {3, 64}, {0.5});
  save("w.npy", I8, {64, 2}, {1, -3});
  save("s.npy", F16, {2}, {2, 0.25});
  succeed("tilewright run quant_matmul --db t.db --in x=x.npy --in w=w.npy --in scale=s.npy --out y=y.npy");
  EXPECT_THAT(load("y.npy"), ElementsAre(64, -24, 64, -24, 64, -24));
  EXPECT_EQ(
      succeed("tilewright bench quant_matmul --db t.db --shape m=5,k=64,n=2 --method graph,wall --format csv | wc -l"),
      "3\n");
  expect_mistake("tilewright bench quant_matmul --db t.db --shape m=9,k=64,n=2", "m=1..8");
  expect_mistake("tilewright run quant_matmul --db t.db --in x=x.npy --out y=y.npy", "--in w=FILE.npy");
  for (const char* listing : {"list", "best", "show", "trials"}) {
    EXPECT_THAT(succeed(fmt::format("tilewright db {} --db t.db --format json", listing)),
                HasSubstr("\"operator\":\"quant_matmul\""));
  }
  succeed("tilewright report --db t.db -o report.html");
  EXPECT_THAT(folder.read("report.html"), HasSubstr("Roofline"));
}

TEST_F(Cli, TakesSizesThatOnlyAnOutputHasAndWarnsOfStrayIndices) {
  succeed("tilewright tune segment_sum --shape n=3,f=1,g=2 --space 0 --no-fallback --db t.db");
  save("x.npy", F64, {3, 1}, {1, 2, 4});
  save("g.npy", I32, {3}, {1, -1, 1});
  const std::string run = "tilewright run segment_sum --db t.db --in x=x.npy --in group=g.npy --out y=y.npy";
  expect_mistake(run, "--shape g=");
  EXPECT_THAT(attempt(run + " --shape g=2").err, testing::ContainsRegex("warning.*\\by\\b"));
  EXPECT_THAT(load("y.npy"), ElementsAre(0, 5));
}

TEST_F(Cli, TunesOnTheUsersInputsAndRunsInPlace) {
  save("s.npy", F32, {3}, {8, 0, 0});
  save("d.npy", F32, {3}, {1});
  succeed("tilewright tune delay_line --in delays=d.npy --space 0 --no-fallback --db t.db");
  succeed("tilewright run delay_line --db t.db --in samples=s.npy --in delays=d.npy --out samples=s.npy");
  EXPECT_THAT(load("s.npy"), ElementsAre(8, 4, 2));
}

TEST_F(Cli, PassesScalarsAndBf16) {
  folder.write("f.tw", "op f<T = f32>(x: T[n], a: f32, b: i64) -> (y: T[n]) { y[i] = a * x[i] + b }");
  succeed("tilewright tune f.tw --type T=bf16 --shape n=2 --space 0 --no-fallback --db t.db");
  save("x.npy", F32, {2}, {1, 257});
  const std::string run = "tilewright run f.tw --db t.db --in x=x.npy --in a=0.5 --in b=-3 --out y=y.npy";
  succeed(run + " --type T=bf16");
  EXPECT_THAT(load("y.npy"), ElementsAre(-2.5, 125));
  expect_mistake(run, "bf16");
}

TEST_F(Cli, RunsByTheReferenceWithNoDatabase) {
  folder.write("f.tw",
               "op f<T = f32>(x: T[n], a: f32, sum: inout T[]) -> (y: T[n]) { y[i] = a * x[i] * x[i]  sum[] += y[0] }");
  save("x.npy", F32, {2}, {1, 3});
  succeed(
      "tilewright run f.tw --reference --type T=bf16 --in x=x.npy --in a=0.5 --in sum=4 --out y=y.npy --out sum=s.npy");
  EXPECT_THAT(load("y.npy"), ElementsAre(0.5, 4.5));
  EXPECT_THAT(load("s.npy"), ElementsAre(4.5));
  EXPECT_FALSE(std::filesystem::exists(folder / "tilewright.db"));
  expect_mistake("tilewright run f.tw --reference --target host", "--target");
  EXPECT_THAT(succeed("tilewright check f.tw --type T=bf16 --format csv"), HasSubstr("f,sum,inout,bf16,,false"));
}

TEST_F(Cli, RunsAndTimesAStoredOperatorByItsNameAlone) {
  folder.write("f.tw", "op f<T = f32>(x: T[2 * n], a: f32, idle: T[n]) -> (y: T[n]) { y[i] = a * x[2 * i] }");
  succeed(R"(tilewright tune f.tw --type T=f64 --shape n=2 --space 0 --no-fallback --db t.db
             tilewright db export --db t.db -o ship.db
             tilewright tune f.tw --type T=f16 --shape n=2 --space 0 --no-fallback --db t.db; rm f.tw)");
  save("x.npy", F64, {4}, {1, 2, 3, 4});
  const std::string run = "tilewright run f --in x=x.npy --out y=y.npy ";
  expect_mistake(run + "--in a=2 --db t.db", "choose with --type T=f16 or T=f64");
  succeed(run + "--in a=2 --db t.db --type T=f64");
  EXPECT_THAT(load("y.npy"), ElementsAre(2, 6));
  succeed(run + "--in a=3 --db ship.db");
  EXPECT_THAT(load("y.npy"), ElementsAre(3, 9));
  expect_mistake(run + "--db ship.db", "--in a=VALUE");
  expect_mistake(run + "--in a=3 --db ship.db --reference", "an export leaves out");
  EXPECT_EQ(
      succeed("tilewright bench f --type T=f64 --shape n=2 --db ship.db --db t.db --turns 1 --format csv | wc -l"),
      "3\n");
  expect_mistake("tilewright bench g --shape n=2 --db t.db", "t.db holds: f");
}

TEST_F(Cli, RunsOutsideTheRangeOnlyWhenAllowed) {
  tune_doubling("");
  save("x.npy", F32, {5}, {1});
  expect_mistake(run_doubling, "n=1..4");
  succeed(run_doubling + "--allow-untuned");
  EXPECT_THAT(load("y.npy"), ElementsAre(2, 2, 2, 2, 2));
}

TEST_F(Cli, RefusesKernelsOfAChangedOperatorButNotOfAReformattedOne) {
  tune_doubling();
  folder.write("my op.tw", "# Doubles.\r\nop twice(x: f32[n]) -> (y: f32[n]) {\r\n\ty[i] = 2 * x[i]\r\n}\r\n");
  succeed(run_doubling);
  folder.write("my op.tw", "op twice(x: f32[n]) -> (y: f32[n]) { y[i] = 3 * x[i] }");
  expect_mistake(run_doubling, "tune it again");
  EXPECT_THAT(load("y.npy"), ElementsAre(2, 4, 6));
}

TEST_F(Cli, ShipsWinnersAndRefusesDamagedOnes) {
  tune_doubling();
  succeed("tilewright db prune --db t.db; tilewright db export --db t.db -o ship.db; mv ship.db t.db;" + run_doubling);
  EXPECT_THAT(load("y.npy"), ElementsAre(2, 4, 6));
  expect_mistake("tilewright db sql --db t.db 'DELETE FROM code'", "only reads");
  expect_mistake("tilewright report --db t.db -o t.db", "write to another");
  expect_mistake("tilewright run 'my op.tw' --db t.db --in x=x.npy --out 'y=my op.tw'", "write to another");
  tuner::Store(folder / "t.db").connection().execute("UPDATE code SET binary = binary || 'x'");
  expect_mistake(run_doubling, "damaged");
  expect_mistake("head -c 5000 t.db > cut.db; tilewright db best --db cut.db", "truncated");
}

TEST_F(Cli, CompilesInShardsAndMeasuresWithoutTheCompiler) {
  folder.write("my op.tw", "op twice(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }");
  save("x.npy", F32, {3}, {1, 2, 3});
  succeed(
      R"(for i in 0 1; do tilewright tune 'my op.tw' --shape n=3 --compile-only --limit 2 --shard $i/2 --db $i.db; done
             tilewright db merge 0.db 1.db --db t.db)");
  EXPECT_THAT(succeed("tilewright db list --db t.db"), HasSubstr("compiled"));
  succeed("tilewright-measure --db t.db;" + run_doubling);
  EXPECT_THAT(load("y.npy"), ElementsAre(2, 4, 6));
  EXPECT_THAT(succeed(R"(ldd "$PROGRAMS/tilewright-measure")"), Not(testing::ContainsRegex("Halide|LLVM|compiler")));
}

TEST_F(Cli, TakesItsTargetFromTheGpuThatIsNamed) {
  // The emulated GPUs run no compiled kernel, which is right for this operator.
  folder.write("keep.tw", "op keep(x: inout f32[n]) { for i < n: x[i] = x[i] }");
  save("x.npy", F32, {3}, {1, 2, 3});
  succeed("export TILEWRIGHT_CUDA_DRIVER='" EMULATED_DRIVER R"(' EMULATED_GPUS='H100 90 A100 80'
             tilewright tune keep.tw --shape n=3 --space 0 --no-fallback --devices 1 --db t.db
             tilewright bench keep.tw --shape n=3 --devices 1 --db t.db
             tilewright run keep.tw --in x=x.npy --out x=y.npy --devices 1 --db t.db)");
  EXPECT_THAT(rows(folder / "t.db", "SELECT target, device FROM winners"), ElementsAre("sm_80|A100"));
  EXPECT_THAT(load("y.npy"), ElementsAre(1, 2, 3));
}

TEST_F(Cli, TunesAJobFileInShards) {
  folder.write("model.toml",
               "space = 0\nno_fallback = true\n[[job]]\nop = 'silu_and_mul'\nshape = ['m=2,n=8', 'm=3,n=8']\n");
  succeed(R"(for i in 0 1 2; do tilewright tune model.toml --shard $i/3 --db $i.db; done
             tilewright db merge 2.db 1.db 0.db --db t.db)");
  EXPECT_THAT(rows(folder / "1.db", "SELECT shape FROM winners"), ElementsAre("m=3,n=8"));
  EXPECT_THAT(rows(folder / "t.db", "SELECT shape FROM winners ORDER BY shape"), ElementsAre("m=2,n=8", "m=3,n=8"));
}

}  // namespace
}  // namespace tilewright::test
