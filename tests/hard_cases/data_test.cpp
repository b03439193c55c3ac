// Sizes and values that kernels get wrong. The grids are small, because synccheck tracks only so many barriers.
#include <cmath>

#include "compiler/reference/reference.h"
#include "tests/hard_cases/on_each_device.h"

namespace tilewright::test_support {
namespace {

constexpr double kInf = INFINITY;
constexpr double kNan = NAN;

Edit constant(double value) {
  return [=](int64_t, double) { return value; };
}

// `value` in the first half of each run of `length` elements, and its negative in the second.
Edit cancelling(double value, int64_t length) {
  return [=](int64_t at, double) { return at % length < length / 2 ? value : -value; };
}

// One of `values`, in turn, in every `period`th place.
Edit sprinkled(int64_t period, const std::vector<double>& values) {
  return
      [=](int64_t at, double drawn) { return at % period == period - 1 ? values[at / period % values.size()] : drawn; };
}

Edit planted(const std::map<int64_t, double>& values) {
  return [=](int64_t at, double drawn) { return values.contains(at) ? values.at(at) : drawn; };
}

// Each row is hard in its own way. The special places are far apart, so they fall to different warps and blocks.
Edit awkward_rows(int64_t length) {
  return [=](int64_t at, double drawn) {
    const int64_t column = at % length;
    const bool is_special = column == length / 7 || column == length / 2 || column == length - 1;
    switch (at / length % 8) {
      case 0: return is_special ? 8 : drawn;
      case 1: return -kInf;
      case 2: return is_special ? kNan : column == 0 ? kInf : drawn;
      case 3: return is_special ? kInf : drawn;
      case 4: return column == length - 1 ? drawn : -kInf;
      case 5: return column % 2 == 0 ? -0.0 : 0.0;
      case 6: return is_special ? -kInf : drawn;
      default: return kNan;
    }
  };
}

// Just outside `extent`, and what a careless narrowing to 32 bits would bring inside it.
Edit stray(double extent) { return sprinkled(3, {-1, extent, 0x1p32, -0x1p31, 0x1p31, -0x1p32 + 1, 1e19, -1e19}); }

const std::vector<Case> kCases = {
    {"SizesThatNoTileDivides", "matmul", {{"m", {131}}, {"k", {1001}}, {"n", {99}}}, "", {"family=contraction"}},
    {"TilesThatOverhang",
     "matmul",
     {{"m", {131}}, {"k", {200}}, {"n", {136}}},
     "",
     {"swap=0,tile_m=64,tile_n=64,store=tma,cluster_m=2", "swap=0,tile_m=128,tile_n=256,warpgroups=2,store=direct",
      "swap=1,tile_m=64,tile_n=64,parts=2,split=cluster,cluster_n=2",
      "swap=0,tile_m=128,tile_n=96,split=stream,store=deferred"}},
    {"SweepsThatOverhang",
     "causal_attention",
     {{"b", {1, 1, 1, 0}},
      {"h", {2}},
      {"g", {1}},
      {"s", {131, 0, 5, 5}},
      {"t", {141, 9, 0, 9}},
      {"d", {40}},
      {"w", {24}}},
     "",
     {"layout=fused,tile_m=128,warpgroups=2,tile_n=48,lag=1,ping_pong=1,persist=1,store=tma",
      "layout=fused,pack=1,tile_n=32,parts=4"}},
    {"GradientThatOverhangs",
     "causal_attention.grad",
     {{"b", {1}}, {"h", {2}}, {"g", {1}}, {"s", {67}}, {"t", {67}}, {"d", {24}}, {"w", {24}}},
     "",
     {"layout=fused"}},
    {"NibblesThatOverhang", "int4_matmul", {{"m", {11}}, {"k", {328}}, {"n", {96}}}, "", {"family=contraction"}},
    {"FewerTermsThanParts",
     "quant_matmul",
     {{"m", {5}}, {"k", {1024, 8, 72}}, {"n", {144}}},
     "",
     {"parts=7,split=cluster", "parts=8,split=workspace", "split=stream"}},
    {"RowsShorterThanParts", "rms_norm", {{"m", {2}}, {"n", {4096, 8, 3}}}, "", {"family=rows,parts=8"}},
    {"EmptyProduct",
     "matmul",
     {{"m", {16, 0, 16, 16}}, {"k", {512, 512, 0, 512}}, {"n", {64, 64, 64, 0}}},
     "",
     {"parts=2,split=cluster", "parts=2,split=workspace"}},
    {"EmptyReductions",
     "op f(x: f32[m, n]) -> (s: f32[m], p: f32[m], top: f32[m]) {\n"
     "  s[i] = sum[j < n](x[i, j])\n  p[i] = prod[j < n](x[i, j])\n  top[i] = max[j < n](x[i, j]) }",
     {{"m", {5, 5, 0}}, {"n", {8, 0, 8}}}},
    {"EmptyScatter", "segment_sum", {{"n", {64, 0, 64}}, {"f", {8}}, {"g", {4, 4, 0}}}},
    {"EmptyTable", "segment_sum.grad", {{"n", {64}}, {"f", {8}}, {"g", {4, 0}}}},
    {"EmptyOperand",
     "op f(x: f16[b, m, k], w: const f16[e, k, n], pick: i32[b]) -> (y: f16[b, m, n]) {\n"
     "  y[a, i, j] = sum[r < k](x[a, i, r] * w[pick[a], r, j]) }",
     {{"b", {2}}, {"m", {8}}, {"k", {64}}, {"n", {64}}, {"e", {3, 0}}},
     "",
     {"family=contraction"}},
    {"EmptyScales",
     "op f(x: f16[m, k], w: const i8[k, n], s: const f16[k / 64, n]) -> (y: f16[m, n]) {\n"
     "  y[i, j] = sum[r < k](x[i, r] * (w[r, j] * s[r / 64, j])) }",
     {{"m", {8}}, {"k", {256, 32}}, {"n", {64}}},
     "",
     {"family=contraction"}},

    {"WidePartsOfAProduct",
     "matmul",
     {{"m", {8}}, {"k", {4096}}, {"n", {64}}},
     "",
     {"parts=4,split=cluster", "parts=4,split=workspace"},
     {{"x", cancelling(16, 4096)}, {"w", constant(8)}}},
    {"WidePartsOfASum",
     "op f(x: f16[m, n]) -> (y: f16[m]) { y[i] = sum[j < n](x[i, j]) }",
     {{"m", {2}}, {"n", {65536}}},
     "",
     {"family=rows,parts=4", "family=rows,parts=16"},
     {{"x", cancelling(64, 65536)}}},
    {"WidePartsOfAScatter",
     "segment_sum",
     {{"n", {4096}}, {"f", {8}}, {"g", {2}}},
     "T=f16",
     {"family=masked,parts=4", "family=private", "family=sorted"},
     {{"x", cancelling(1024, 4096 * 8)}, {"group", constant(1)}}},

    {"TiesAndNans",
     "op f(x: bf16[m, n]) -> (first: i64[m], last: i64[m], top: bf16[m]) {\n"
     "  first[i] = argmax[j < n](x[i, j])\n  last[i] = argmin[j < n](x[i, j])\n  top[i] = max[j < n](x[i, j]) }",
     {{"m", {8}}, {"n", {20000}}},
     "",
     {"family=rows,parts=3", "family=rows,parts=16"},
     {{"x", awkward_rows(20000)}}},
    {"PlacesOfTiesAndNans",
     "op f(x: bf16[m, 200]) -> (at: i64[m, 4], low: bf16[m, 4]) {\n"
     "  at[i, r] = argmin[j < 200](x[i, j], r)\n  low[i, r] = min[j < 200](x[i, j], r) }",
     {{"m", {8}}},
     "",
     {"fan=8,threads=32", "fan=1,threads=128,radix=4"},
     {{"x", awkward_rows(200)}}},
    {"SoftmaxOfInfinities",
     "softmax",
     {{"m", {8}}, {"n", {5000}}},
     "",
     {"family=rows,parts=2"},
     {{"x", awkward_rows(5000)}}},
    // The zeros that pad a tile must not meet an infinity, nor one row's NaN reach another.
    {"ProductOfInfinities",
     "quant_matmul",
     {{"m", {9}}, {"k", {200}}, {"n", {80}}},
     "",
     {"parts=2,split=cluster"},
     {{"x", planted({{199, kInf}, {400, kNan}, {9 * 200 - 1, -kInf}})}, {"scale", planted({{3, kInf}, {79, kNan}})}}},
    {"AttentionOfInfinities",
     "biased_attention",
     {{"b", {1}},
      {"h", {1}},
      {"g", {1}},
      {"s", {8}},
      {"t", {301}},
      {"d", {32}},
      {"w", {32}},
      {"mb", {1}},
      {"mh", {1}},
      {"ms", {8}}},
     "",
     {"layout=fused,tile_n=32,parts=3", "layout=fused,tile_n=64,parts=1,lag=1"},
     {{"bias", awkward_rows(301)}}},
    {"ScatterOfInfinities",
     "segment_sum",
     {{"n", {300}}, {"f", {40}}, {"g", {4}}},
     "T=f32",
     {"family=masked", "family=sorted"},
     {{"x", planted({{7, kInf}, {5008, kNan}, {11999, -kInf}})}}},
    {"ScanOfInfinities",
     "op f(x: f32[m, n]) -> (y: f32[m, n]) { for i < m, j < n: y[i, j] = y[i, j - 1] + x[i, j] }",
     {{"m", {2}}, {"n", {3000}}},
     "",
     {"family=scan"},
     {{"x", planted({{1000, kInf}, {2000, -kInf}, {5900, kNan}})}}},

    {"StoresBeforeTheStart",
     "op f(x: f32[n]) -> (y: f32[n], z: f32[2, n]) {\n"
     "  for i < n: y[i - 1] += x[i]\n  for i < n: z[0, i - 3] += x[i] }",
     {{"n", {8}}},
     "",
     {},
     {},
     {"vector=8"}},
    {"StrayGroups",
     "segment_sum",
     {{"n", {700}}, {"f", {24}}, {"g", {5}}},
     "",
     {"family=masked", "family=private", "family=sorted"},
     {{"group", stray(5)}}},
    {"StrayRows",
     "op f(x: f16[n, d], from: i64[p], to: i64[p], y: inout f16[n, d]) {\n"
     "  for i < p, j < d: y[to[i], j] = x[from[p - 1 - i], j] }",
     {{"n", {50}}, {"d", {64}}, {"p", {100}}},
     "",
     {"family=last_write"},
     {{"from", stray(50)}, {"to", stray(50)}}},
    {"StrayCounts",
     "op f(at: i64[n]) -> (h: i32[100]) { for i < n: h[at[i]] += 1 }",
     {{"n", {5000}}},
     "",
     {"family=atomic"},
     {{"at", stray(100)}}},
    {"StrayCode",
     "codebook_argmax_embed",
     {{"c", {8}}, {"v", {1026}}, {"h", {128}}},
     "",
     {"layout=block"},
     {{"delay", constant(2)}, {"boc", constant(1026)}}},
    {"StrayDelays",
     "delay_line",
     {{"n", {1024}}},
     "",
     {"family=jump,threads=1024", "family=jump,threads=1"},
     {{"delays", sprinkled(5, {kNan, -1, -2000, kInf, -kInf, 0x1p32, -0x1p32, -0.5, 3e38})}}},
    {"StrayPages",
     "paged_decode",
     {{"b", {4}}, {"g", {1}}, {"u", {4}}, {"d", {64}}, {"w", {64}}, {"pages", {9}}, {"ps", {16}}, {"mp", {6}}},
     "",
     {"layout=fused,tile_n=32,parts=3,taper=1,warm=2", "layout=fused,tile_n=64,parts=1,persist=1"},
     {{"table", stray(9)}, {"length", planted({{0, -5}, {1, 0}, {2, 96}, {3, 130}})}}},
    {"StrayExperts",
     "op f(x: f16[b, m, k], w: const f16[e, k, n], pick: i64[b]) -> (y: f16[b, m, n]) {\n"
     "  y[a, i, j] = sum[r < k](x[a, i, r] * w[pick[a], r, j]) }",
     {{"b", {24}}, {"m", {8}}, {"k", {64}}, {"n", {64}}, {"e", {3}}},
     "",
     {"family=contraction"},
     {{"pick", stray(3)}}},
};

using HardData = OnEachDevice;

TEST_P(HardData, MatchesTheReference) {
  // The reference leaves an element open where a kernel may go either way. That must not excuse these.
  const ir::Operator op = problem_of(example(), bench.target).op;
  for (const auto& tensor : reference::expect(op, arguments_of(example(), op, 0))) {
    const auto is_open = [](const reference::ExpectedElement& element) { return std::isinf(element.bound); };
    EXPECT_EQ(std::ranges::count_if(tensor.elements, is_open), 0) << tensor.name;
  }
  check_case(example(), bench, setting("TILEWRIGHT_TEST_CONFIGS", on_gpu() ? 10 : 2));
}

INSTANTIATE_ON_EACH_DEVICE(HardData, kCases);

// So that a machine without a GPU notices a configuration that no longer exists.
TEST(HardDataForHopper, HasItsConfigurations) {
  for (const Case& example : kCases) {
    EXPECT_NO_THROW(configs_of(example, Space(problem_of(example, Target::parse("sm_90a"))), 0)) << example.name;
  }
}

}  // namespace
}  // namespace tilewright::test_support
