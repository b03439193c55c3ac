// Views, overlaps and empty tensors, from the caller's side.
#include "tests/hard_cases/on_each_device.h"
#include "tests/hard_cases/stored_case.h"
#include "tests/runtime/support/failure.h"

namespace tilewright::test_support {
namespace {

// The second call of each has empty results.
const std::vector<Case> kLayoutCases = {
    {"Pointwise", "silu_and_mul", {{"m", {16, 0}}, {"n", {64}}}},
    {"Rows", "rms_norm", {{"m", {16, 0}}, {"n", {256}}}},
    {"Product", "quant_matmul", {{"m", {16, 0}}, {"k", {128}}, {"n", {64}}}, "", {"family=contraction"}},
    {"Nibbles", "int4_matmul", {{"m", {8, 0}}, {"k", {256}}, {"n", {64}}}, "", {"family=contraction"}},
    {"Sweep",
     "attention",
     {{"b", {2}}, {"h", {2}}, {"g", {2}}, {"s", {9, 0}}, {"t", {40}}, {"d", {32}}, {"w", {32}}},
     "",
     {"layout=fused"}},
    {"Scatter", "segment_sum", {{"n", {100}}, {"f", {16}}, {"g", {4, 0}}}},
    {"InPlace", "delay_line", {{"n", {256, 0}}}},
};

class HardLayouts : public OnEachDevice {
 protected:
  static reference::Arguments inputs(const StoredCase& stored, size_t call = 0) {
    return arguments_of(example(), stored.space.problem().op, call);
  }
};

TEST_P(HardLayouts, AnyViewOfAnyTensorGivesTheSameResult) {
  const StoredCase stored(example(), bench);
  EXPECT_THAT(stored.op->select(StoredCall(stored, inputs(stored)).arguments).config,
              testing::Not(testing::HasSubstr("layout=any")));
  for (const Layout layout : {Layout::Shifted, Layout::Sliced, Layout::Transposed, Layout::Reversed}) {
    for (int i = 0; const plan::Parameter& parameter : stored.signature.parameters) {
      SCOPED_TRACE(testing::Message() << parameter.name << " in layout " << static_cast<int>(layout));
      const StoredCall call(stored, inputs(stored), {{i++, layout}});
      call.launch();
      call.expect_right_results();
    }
  }
}

TEST_P(HardLayouts, AnOverlapIsRefusedAndEmptyResultsTakeNoLaunch) {
  const StoredCase stored(example(), bench);
  StoredCall overlapping(stored, inputs(stored));
  overlapping.arguments.back().data = static_cast<char*>(overlapping.arguments.front().data) + 16;
  EXPECT_FAILURE(overlapping.launch(), TW_INVALID_ARGUMENT, "is written, and overlaps");

  const StoredCall empty(stored, inputs(stored, 1));
  EXPECT_EQ(stored.op->select(empty.arguments).launches, 0);
  empty.launch();
  empty.expect_right_results();
}

INSTANTIATE_ON_EACH_DEVICE(HardLayouts, kLayoutCases);

using Views = OnEachDevice;

TEST_P(Views, RunASiblingOfTheTunedKernel) {
  const StoredCase stored(example(), bench, true);
  for (const Layout layout : {Layout::Sliced, Layout::Permuted}) {
    for (int i = 0; const plan::Parameter& parameter : stored.signature.parameters) {
      SCOPED_TRACE(testing::Message() << parameter.name << " in layout " << static_cast<int>(layout));
      const StoredCall call(stored, arguments_of(example(), stored.space.problem().op, 0), {{i++, layout}});
      const std::string config = stored.op->select(call.arguments).config;
      EXPECT_THAT(config, testing::Not(testing::HasSubstr("layout=any")));
      EXPECT_TRUE(layout != Layout::Sliced || config.find("views=unmerged") == std::string::npos);
      call.launch();
      call.expect_right_results();
    }
  }
}

const char* const kProjection =
    "op f(x: f16[b, s, k], w: f16[k, n]) -> (y: f16[b, s, n]) { y[a, i, j] = sum[r < k](x[a, i, r] * w[r, j]) }";

INSTANTIATE_ON_EACH_DEVICE(
    Views,
    std::vector<Case>({
        {"MergedAxes",
         "op f(x: f16[b, s, d], z: f32[b, s, d]) -> (y: f16[b, s, d]) { y[a, i, c] = x[a, i, c] * z[a, i, c] }",
         {{"b", {3}}, {"s", {5, 1, 9}}, {"d", {24, 1, 64}}}},
        {"OddRows", "silu_and_mul", {{"m", {9}}, {"n", {21}}}},
        {"Rows", "rms_norm", {{"m", {16}}, {"n", {256}}}},
        {"Projection", kProjection, {{"b", {3}}, {"s", {40}}, {"k", {128}}, {"n", {64}}}, "", {"family=contraction"}},
        {"OneToken", kProjection, {{"b", {8}}, {"s", {1, 40}}, {"k", {128}}, {"n", {64}}}, "", {"family=contraction"}},
        {"Nibbles", "int4_matmul", {{"m", {8}}, {"k", {256}}, {"n", {64}}}, "", {"family=contraction"}},
        {"Sweep",
         "causal_attention",
         {{"b", {2}}, {"h", {2}}, {"g", {2}}, {"s", {40}}, {"t", {40}}, {"d", {32}}, {"w", {32}}},
         "",
         {"layout=fused"}},
        {"Scatter", "segment_sum", {{"n", {100}}, {"f", {16}}, {"g", {4}}}},
    }));

using ArgmaxOverNothing = OnEachDevice;

TEST_P(ArgmaxOverNothing, IsAnError) {
  const StoredCase stored(example(), bench);
  const StoredCall call(stored, {{3, 0}, {{ElementType::F32, {3, 0}}, {}}});
  EXPECT_FAILURE(call.launch(), TW_INVALID_ARGUMENT, "argmax");
}

INSTANTIATE_ON_EACH_DEVICE(ArgmaxOverNothing,
                           std::vector<Case>({{"Rows",
                                               "op f(x: f32[m, n]) -> (y: i64[m]) { y[i] = argmax[j < n](x[i, j]) }",
                                               {{"m", {3}}, {"n", {8, 0}}}}}));

}  // namespace
}  // namespace tilewright::test_support
