// `tune`, `explain` and `report` on operators that are cut into pieces.
#include "tests/cli/shell.h"

namespace tilewright::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class ModelTuning : public Shell {
 protected:
  ModelTuning() {
    write_stack("deep", 5);
    save("ids.npy", ElementType::I32, {3}, {2, 0, 1});
    save("w.npy", ElementType::F32, {8, 8}, {0.25, -0.5, 0.125});
  }

  // Its first layer is on line 3.
  void write_stack(const std::string& name, int layers) {
    std::string text = "op " + name + "(ids: i32[m], w: const f32[8, 8]) -> (y: f32[m, 8]) {\n";
    text += "  let h0[i < m, j < 8] = w[ids[i], j]\n";
    for (int layer = 1; layer <= layers; ++layer)
      text += fmt::format("  let h{}[i < m, j < 8] = tanh(sum[r < 8](h{}[i, r] * w[j, r]))\n", layer, layer - 1);
    folder.write(name + ".tw", text + fmt::format("  y[i, j] = h{}[i, j]\n}}\n", layers));
  }

  static std::string tune(const std::string& name, const std::string& more = "") {
    return fmt::format("tilewright tune {}.tw --cut --shape m=1..3 --target host --space 0 {} 2>&1", name, more);
  }

  void expect_right(const std::string& name) {
    const std::string inputs = "--in ids=ids.npy --in w=w.npy";
    succeed(fmt::format("tilewright run {0} {1} --out y=y.npy; tilewright run {0}.tw --reference {1} --out y=exact.npy",
                        name, inputs));
    EXPECT_THAT(load("y.npy"), testing::Pointwise(testing::DoubleNear(1e-5), load("exact.npy")));
  }

  int64_t stored(const std::string& from) { return count(folder / "tilewright.db", from); }
};

TEST_F(ModelTuning, EachPieceIsTunedOnceAndExplained) {
  EXPECT_THAT(succeed(tune("deep", "--bounds ids=0..2")), HasSubstr("piece 1 of "));
  expect_right("deep");
  EXPECT_LE(stored("operators WHERE name != 'deep'"), 3);
  EXPECT_EQ(stored("tunings WHERE inputs != ''"), 1);

  const int64_t trials = stored("trials");
  write_stack("deeper", 7);
  for (const char* name : {"deep", "deeper"}) EXPECT_THAT(succeed(tune(name)), Not(HasSubstr("tuning ")));
  EXPECT_EQ(stored("trials"), trials);
  expect_right("deeper");
  EXPECT_THAT(succeed(tune("deep", "--retune --bounds ids=0..2")), HasSubstr("0 new trials"));

  const std::string launches = succeed("tilewright explain deep --db tilewright.db --format csv");
  EXPECT_THAT(launches, HasSubstr("estimate_us,measured_us,piece,advice"));
  EXPECT_THAT(launches, testing::ContainsRegex(",5,[a-z]+,false,h3,"));
  EXPECT_THAT(succeed("tilewright report"),
              testing::ContainsRegex("deeper at m=3 makes [0-9] calls .* measured times"));
}

TEST_F(ModelTuning, ContiguousCallersNeedNoKernelForAnyLayout) {
  succeed("tilewright tune deep.tw --cut --contiguous --shape m=3 --target host --space 0");
  EXPECT_EQ(stored("kernels WHERE config LIKE '%layout=any%'"), 0);
  expect_right("deep");
  succeed("tilewright tune softmax --contiguous --no-fallback --shape m=3,n=64 --target host --space 0");
  EXPECT_EQ(stored("kernels WHERE config LIKE '%layout=any%' OR config LIKE '%views=%'"), 0);
}

TEST_F(ModelTuning, ShardsMergeIntoAModel) {
  EXPECT_THAT(succeed(tune("deep", "--shard 0/2 --db 0.db")), HasSubstr("will run once"));
  succeed(tune("deep", "--shard 1/2 --db 1.db") + "; tilewright db merge 0.db 1.db");
  expect_right("deep");
}

TEST_F(ModelTuning, PiecesOfAJobFileAreMeasuredElsewhere) {
  folder.write("jobs.toml", "[[job]]\nop = 'deep.tw'\ncut = true\nshape = 'm=3'\ntarget = 'host'\nspace = 0\n");
  succeed("tilewright tune jobs.toml --compile-only");
  EXPECT_THAT(succeed("tilewright-measure 2>&1"), Not(HasSubstr("warning")));
  expect_right("deep");
}

TEST_F(ModelTuning, NeedsNoTuningToBeExplainedAndHasNoKnobs) {
  EXPECT_THAT(succeed("tilewright explain deep.tw --cut --shape m=3 --target host"), HasSubstr("first_lines"));
  expect_mistake("tilewright tune deep.tw --cut --shape m=3 --target host --config parts=2", "knobs of its own");
}

}  // namespace
}  // namespace tilewright::test
