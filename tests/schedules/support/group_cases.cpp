#include "tests/schedules/support/group_cases.h"

#include <cmath>

namespace tilewright::test_support {
namespace {

Edit repeating(std::vector<double> values) {
  return [values = std::move(values)](int64_t position, double) { return values[position % values.size()]; };
}

Edit nan_at(int64_t where) {
  return [where](int64_t position, double drawn) { return position == where ? NAN : drawn; };
}

constexpr const char* kExperts = R"(op f(x: f16[m, k], w: f16[e, n, k], expert: i32[m]) -> (y: f16[m, n]) {
  y[i, j] = sum[r < k](x[i, r] * w[expert[i], j, r]) })";

constexpr const char* kLayer =
    R"(op f(x: bf16[t, h], w1: bf16[e, 2 * f, h], w2: bf16[e, h, f], ids: i64[t, k], p: f32[t, k]) -> (y: bf16[t, h]) {
  let gate[i < t, r < k, j < f] = sum[c < h](x[i, c] * w1[ids[i, r], j, c])
  let up[i < t, r < k, j < f] = sum[c < h](x[i, c] * w1[ids[i, r], f + j, c])
  let a[i < t, r < k, j < f] = bf16(gate[i, r, j] * sigmoid(gate[i, r, j]) * up[i, r, j])
  y[i, c] = sum[r < k](p[i, r] * sum[j < f](a[i, r, j] * w2[ids[i, r], c, j])) })";

constexpr const char* kEnds = R"(op f(x: f16[m, k], w: f16[e, k, n], ends: i32[e]) -> (y: f16[m, n]) {
  let group[i < m] = sum[g < e](ends[g] <= i)
  y[i, j] = where(group[i] < e, sum[r < k](x[i, r] * w[group[i], r, j]), 0.0) })";

}  // namespace

const std::vector<Case>& group_cases() {
  static const std::vector<Case> cases = {
      // Expert 1 has no row. Row 3 has a stray expert, and its NaN must show all the same.
      {"SkewedAndStray",
       kExperts,
       {{"m", {300, 1, 0}}, {"k", {72}}, {"n", {136}}, {"e", {3}}},
       "",
       {"store=deferred,tile_m=128,tile_n=64,cluster_n=2", "store=staged,tile_m=64,tile_n=80,cluster_m=2",
        "store=direct,swap=1,tile_m=16,split=stream,load=vectors",
        "store=deferred,swap=1,tile_m=32,tile_n=128,warpgroups=1"},
       {{"expert", repeating({0, 2, 2, -1, 0, 2, 3, 2, 2, 1 << 30})}, {"x", nan_at(3 * 72 + 5)}}},
      {"ManyExpertsAndOddRows",
       kExperts,
       {{"m", {900}}, {"k", {9}}, {"n", {5}}, {"e", {700}}},
       "",
       {},
       {},
       {},
       {{"m", 200000}}},
      {"Layer", kLayer, {{"t", {40}}, {"h", {64}}, {"f", {40}}, {"e", {6}}, {"k", {2}}}},
      // Its multiplying threads need registers from those that load.
      {"LayerGatheredByThreads",
       kLayer,
       {{"t", {140}}, {"h", {72}}, {"f", {72}}, {"e", {2}}, {"k", {2}}},
       "",
       {"2.load=vectors,2.swap=1,2.tile_m=144,2.tile_n=128,2.warpgroups=2,2.cluster_m=1,2.store=staged"}},
      {"FromEnds",
       kEnds,
       {{"m", {1100}}, {"k", {32}}, {"n", {32}}, {"e", {4}}},
       "",
       {},
       {{"ends", repeating({10, 10, 700, 1000})}}},
      {"PackedLoop",
       R"(op f(x: f16[m, k], w: f16[e, k, n], bias: f16[e, n], at: i32[e + 1]) -> (y: f16[m, n]) {
         for g < e, i < at[g + 1] - at[g], j < n:
           y[at[g] + i, j] = sum[r < k](x[at[g] + i, r] * w[g, r, j]) + bias[g, j] })",
       {{"m", {200}}, {"k", {32}}, {"n", {32}}, {"e", {4}}},
       "",
       {"store=deferred"},
       {{"at", repeating({5, 90, 90, 70, 130})}, {"x", nan_at(150 * 32)}}},
      {"AllAndThenChosen",
       R"(op f(x: f16[m, k], w: f16[e, n, k], v: f16[e, k, n], key: i64[m]) -> (y: f16[m, k]) {
         let h[i < m, g < e, j < n] = max(sum[r < k](x[i, r] * w[g, j, r]), 0.0)
         y[i, r] = sum[g < e](where(key[i] == g, sum[j < n](h[i, g, j] * v[g, r, j]), 0.0)) })",
       {{"m", {40}}, {"k", {32}}, {"n", {32}}, {"e", {3}}},
       "",
       {},
       {{"key", repeating({1, -1, 0, 2, 3, 1})}, {"x", nan_at(32)}}},
      {"Int4WithBias",
       R"(op f(x: f16[b, s, k], w: const i4[e, k, n], scale: const f16[e, k / 128, n], bias: f16[e, n], key: u8[b, s])
           -> (y: f16[b, s, n]) {
         y[a, i, j] = sum[r < k](x[a, i, r] * (w[key[a, i], r, j] * scale[key[a, i], r / 128, j])) + bias[key[a, i], j] })",
       {{"b", {3}}, {"s", {11}}, {"k", {256}}, {"n", {64}}, {"e", {3}}},
       "",
       {},
       {{"key", repeating({2, 0, 1, 9, 0})}}},
      {"Fp4InBlocks",
       R"(op f(x: bf16[m, k], w: const f4e2m1[e, n, k / 32, 32], s: const u8[e, n, k / 32], key: i32[m]) -> (y: bf16[m, n]) {
         y[i, j] = sum[r < k](x[i, r] * (w[key[i], j, r / 32, r % 32] * exp2(s[key[i], j, r / 32] - 127))) })",
       {{"m", {20}}, {"k", {512}}, {"n", {64}}, {"e", {3}}},
       "",
       {},
       {{"key", repeating({2, 0, -1, 0})}},
       {},
       {},
       false},
      {"Fp8InBlocksWhereWanted",
       R"(op f(x: f8e4m3[m, k], xs: f32[m, k / 128], w: const f8e4m3[e, n, k], ws: const f32[e, n / 128, k / 128],
               key: i32[m]) -> (y: bf16[m, n]) {
         let z[i < m, j < n] = sum[r < k](x[i, r] * xs[i, r / 128] * w[key[i], j, r] * ws[key[i], j / 128, r / 128])
         y[i, j] = where(key[i] >= 0, z[i, j], 1.0) })",
       {{"m", {70}}, {"k", {256}}, {"n", {128}}, {"e", {3}}},
       "",
       {},
       {{"key", repeating({2, 0, -1, 0, 3})}}},
      {"BytesFlattenedInPlace",
       R"(op f(x: i8[m, k], w: i8[e * n, k], s: f32[e, n], key: i32[m], y: inout f32[m, n]) {
         y[i, j] += sum[r < k](x[i, r] * w[key[i] * n + j, r]) * s[key[i], j] })",
       {{"m", {50}}, {"k", {64}}, {"n", {72}}, {"e", {3}}},
       "",
       {},
       {{"key", repeating({1, -1, 0, 2, 3, 1})}}},
      // A group's last tile holds rows of the next, whose NaN must stay out.
      {"Gradient",
       std::string(kExperts) + ".grad",
       {{"m", {150}}, {"k", {64}}, {"n", {72}}, {"e", {4}}},
       "",
       {},
       {{"expert", repeating({0, 3, 3, -1, 0, 2, 3})}, {"x", nan_at(5 * 64 + 1)}, {"d_y", nan_at(3 * 72)}}},
      {"LayerGradient", std::string(kLayer) + ".grad", {{"t", {20}}, {"h", {32}}, {"f", {32}}, {"e", {3}}, {"k", {2}}}},
      {"SumsFromOffsets",
       R"(op f(a: f16[m, k], b: f16[m, n], at: i32[e + 1]) -> (y: f16[e, k, n]) {
         y[g, r, j] = sum[i < at[g + 1] - at[g]](a[at[g] + i, r] * b[at[g] + i, j]) })",
       {{"m", {200}}, {"k", {72}}, {"n", {64}}, {"e", {5}}},
       "",
       {"parts=2,split=cluster", "parts=2,split=workspace"},
       {{"at", repeating({-7, 3, 3, 150, 90, 230})}}},
  };
  return cases;
}

}  // namespace tilewright::test_support
