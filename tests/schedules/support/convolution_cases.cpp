#include "tests/schedules/support/convolution_cases.h"

#include <cmath>

namespace tilewright::test_support {
namespace {

std::vector<Case> all_convolution_cases() {
  return {
      {"ChannelsLast",
       "op f(x: bf16[b, h, w, c], k: const bf16[o, 3, 3, c], bias: f32[o], z: bf16[b, h, w, o]) ->\n"
       " (y: bf16[b, h, w, o]) { y[a, i, j, e] = max(bias[e] + z[a, i, j, e] +\n"
       " sum[u < 3, v < 3, r < c](x[a, i + u - 1, j + v - 1, r] * k[e, u, v, r]), 0.0) }",
       {{"b", {3, 1}}, {"h", {7, 1}}, {"w", {7, 20}}, {"c", {72, 64}}, {"o", {64}}},
       "",
       {"load=tma,store=tma,tile_m=64,cluster_m=1", "load=vectors,split=stream,tile_m=128"}},
      {"StridedAndDilated",
       "op f(x: f16[b, h, w, 64], k: f16[2, 3, 64, o]) -> (y: f16[b, (h + 1) / 2, (w + 1) / 2, o]) {\n"
       " y[a, i, j, e] = sum[u < 2, v < 3, r < 64](x[a, 2 * i + 3 * u - 2, 2 * j - v + 1, r] * k[u, v, r, e]) }",
       {{"b", {3}}, {"h", {9, 6}}, {"w", {10, 13}}, {"o", {136}}},
       "",
       {"load=tma,tile_m=128,tile_n=64,cluster_n=2"}},
      {"ChannelsFirst",
       "op f(x: bf16[b, c, h, w], k: bf16[o, c, 3, 3]) -> (y: bf16[b, o, h, w]) {\n"
       " y[a, e, i, j] = sum[r < c, u < 3, v < 3](x[a, r, i + u - 1, j + v - 1] * k[e, r, u, v]) }",
       {{"b", {2}}, {"c", {27}}, {"h", {6}}, {"w", {10}}, {"o", {19}}},
       "",
       {"load=tma,store=shared", "load=elements,parts=2,split=cluster"}},
      {"FewChannels",
       "op f(x: f16[b, 3, h, w], k: f16[o, 3, 5, 5]) -> (y: f16[b, h / 2, w / 2, o]) {\n"
       " y[a, i, j, e] = sum[r < 3, u < 5, v < 5](x[a, r, 2 * i + u - 2, 2 * j + v - 2] * k[e, r, u, v]) }",
       {{"b", {2}}, {"h", {11, 1}}, {"w", {18, 7}}, {"o", {16}}},
       "",
       {"load=vectors"}},
      {"GroupsInThreeDimensions",
       "op f(x: bf16[b, 3, 4, 5, 128], k: bf16[2, 24, 2, 2, 2, 64]) -> (y: bf16[b, 3, 4, 5, 2, 24]) {\n"
       " y[a, d, i, j, g, e] = sum[t < 2, u < 2, v < 2, r < 64](\n"
       "   x[a, d + t - 1, i + u, j + v - 1, g * 64 + r] * k[g, e, t, u, v, r]) }",
       {{"b", {2}}},
       "",
       {"load=tma"}},
      {"WeightGradient",
       "op f(x: bf16[b, h, w, 64], d: bf16[b, h, w, o]) -> (k: bf16[o, 3, 3, 64]) {\n"
       " k[e, u, v, r] = sum[a < b, i < h, j < w](d[a, i, j, e] * x[a, i + u - 1, j + v - 1, r]) }",
       {{"b", {3, 0}}, {"h", {7}}, {"w", {9}}, {"o", {24}}},
       "",
       {"load=tma,tile_n=256,parts=11", "load=vectors,tile_n=96"},
       {},
       {},
       {{"b", 200}}},
      {"ComputedAndReflected",
       "op f(x: f32[b, c, l], s: f32[c], k: f16[o, c, 5]) -> (y: f32[b, o, l]) {\n"
       " y[a, e, i] = sum[r < c, u < 5](f16(max(x[a, r, abs(i + u - 2)] * s[r], 0.5)) * k[e, r, u]) }",
       {{"b", {2}}, {"c", {10, 0}}, {"l", {45, 3}}, {"o", {8}}},
       "",
       {"load=vectors", "load=elements"}},
      {"JoinedImagesAndManyFilters",
       "op f(x: bf16[1, 40, 4, 8], z: bf16[1, 24, 4, 8], k: bf16[64, 64, 3, 3]) -> (y: bf16[1, 64, 4, 8]) {\n"
       " let both[a < 1, r < 64, i < 4, j < 8] = bf16(where(r < 40, x[a, r, i, j], z[a, r - 40, i, j] + 1))\n"
       " y[a, e, i, j] = sum[r < 64, u < 3, v < 3](both[a, r, i + u - 1, j + v - 1] * k[e, r, u, v]) }",
       {},
       "",
       {"load=tma,parts=1"}},
      {"FiltersTurnedForTheInputGradient",
       "op f(d: f16[1, 64, 3, 5], k: f16[64, 64, 3, 3]) -> (y: f16[1, 64, 3, 5]) {\n"
       " y[a, r, i, j] = sum[e < 64, u < 3, v < 3](d[a, e, i + 1 - u, j + 1 - v] * k[e, r, u, v]) }",
       {},
       "",
       {"load=tma,parts=1"}},
      {"PatchesKeepNaNInItsGroupAndOutOfUnusedRows",
       "op f(x: bf16[2, 16, 14, 32], k: bf16[32, 3, 3, 16]) -> (y: bf16[2, 13, 12, 32]) {\n"
       " y[a, i, j, e] = sum[u < 3, v < 3, r < 16](x[a, i + u, j + 2 - v, e / 16 * 16 + r] * k[e, u, v, r]) }",
       {},
       "",
       {"patch=4,tile_m=64,parts=1"},
       {{"x", [](int64_t at, double drawn) { return at % 32 >= 16 || at / (32 * 14) % 16 == 15 ? NAN : drawn; }}}},
      {"PatchesInAWeightGradient",
       "op f(x: f16[2, 27, 12, 8], d: f16[2, 13, 12, 8]) -> (k: f16[8, 5, 3, 8]) {\n"
       " k[e, u, v, r] = sum[a < 2, i < 13, j < 12](d[a, i, j, e] * x[a, 2 * i + u - 2, j + v - 1, r]) }",
       {},
       "",
       {"patch=6,parts=1"}},
      {"WeightGradientOfSmallGroups",
       "op f(x: bf16[2, 6, 5, 8], d: bf16[2, 8, 5, 8]) -> (k: bf16[8, 3, 3, 3]) {\n"
       " k[e, r, u, v] = sum[a < 2, i < 5, j < 8](d[a, e, i, j] * x[a, e / 4 * 3 + r, i + u - 1, j + v - 1]) }",
       {},
       "",
       {"family=stencil,vector=4,unroll=2,channels=2,run=2", "family=stencil,vector=2,unroll=1,channels=12"}},
      {"TransposedAndReduced",
       "op f(x: f16[b, 16, 5, 6], k: f16[16, 8, 4, 4]) -> (y: f32[b, 8], most: f32[b, 10, 12]) {\n"
       " let t[a < b, e < 8, i < 10, j < 12] = sum[r < 16, u < 4, v < 4](where((i + 1 - u) % 2 == 0 and\n"
       "  (j + 1 - v) % 2 == 0, x[a, r, (i + 1 - u) / 2, (j + 1 - v) / 2] * k[r, e, u, v], 0.0))\n"
       " let s[a < b, e < 8, i < 10, j < 12] = sum[r < 16, u < 4, v < 4](where((i - u) % 2 == 0 and\n"
       "  (j - v) % 2 == 0, x[a, r, (i - u) / 2, (j - v) / 2] * k[r, e, u, v], 0.0))\n"
       " y[a, e] = sum[i < 10, j < 12](tanh(t[a, e, i, j]))\n"
       " most[a, i, j] = max[e < 8](s[a, e, i, j]) }",
       {{"b", {3, 1}}},
       "",
       {"layout=dense,1.family=contraction"}},
      {"Neighbours",
       "op f(x: f16[n, 16], near: i32[n, 5], k: f16[5, 16, o]) -> (y: f16[n, o]) {\n"
       " y[i, e] = sum[u < 5, r < 16](where(near[i, u] % 3 != 0, x[near[i, u], r], 0.0) * k[u, r, e]) }",
       {{"n", {70}}, {"o", {32}}},
       "",
       {"load=vectors"}},
      {"Bytes",
       "op f(x: u8[b, l, 32], k: i8[o, 3, 32]) -> (y: i32[b, l, o]) {\n"
       " y[a, i, e] = sum[u < 3, r < 32](x[a, i + u - 1, r] * k[e, u, r]) }",
       {{"b", {2}}, {"l", {37}}, {"o", {16}}},
       "",
       {"load=vectors"}},
  };
}

}  // namespace

const std::vector<Case>& convolution_cases() {
  static const std::vector<Case> cases = all_convolution_cases();
  return cases;
}

}  // namespace tilewright::test_support
