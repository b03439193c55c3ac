#include "tests/schedules/support/chain_cases.h"

#include <cmath>

namespace tilewright::test_support {
namespace {

double near_one(int64_t /*position*/, double drawn) { return std::copysign(1 + 0.02 * std::tanh(drawn), drawn + 0.5); }
double decaying(int64_t /*position*/, double drawn) { return -std::abs(drawn); }
double positive(int64_t /*position*/, double drawn) { return std::abs(drawn); }

}  // namespace

const std::vector<Case>& chain_cases() {
  static const std::vector<Case> cases = {
      {"SumBetweenPointwiseWork",
       "op f(x: bf16[m, n], w: bf16[n]) -> (y: bf16[m, n]) { y[i, j] = sum[r < j + 1](x[i, r] * w[r]) / (j + 1) }",
       {{"m", {3, 1}}, {"n", {2056, 8, 0}}},
       "",
       {"family=chain,threads=128,run=8,lanes=32,groups=2,depth=2,span=0",
        "family=chain,threads=32,run=4,lanes=8,groups=1,depth=2,span=1"}},
      // The product after the zero would overflow by itself.
      {"ProductFromAWhere",
       "op f(x: f32[m, n]) -> (y: f32[m, n]) { for i < m, j < n: y[i, j] = where(j == 0, 1, y[i, j - 1]) * x[i, j] }",
       {{"m", {3}}, {"n", {600}}},
       "",
       {"family=chain,threads=64,run=4,lanes=32,groups=2,depth=1,span=0", "family=scan,run=5,threads=32"},
       {{"x",
         [](int64_t at, double drawn) {
           return at == 605 ? 0 : at / 600 == 1 && at > 605 ? 1e4 : at == 1500 ? INFINITY : near_one(at, drawn);
         }}}},
      {"MaximumFromAFirstColumn",
       "op f(x: i32[m, n]) -> (y: i32[m, n], z: f16[m, n]) {\n for i < m: y[i, 0] = x[i, 0]\n"
       " for i < m, j < n - 1: y[i, j + 1] = max(y[i, j], x[i, j + 1])\n z[i, j] = y[i, j] == y[i, j - 1] }",
       {{"m", {5}}, {"n", {136, 131, 1}}},
       "",
       {"family=chain,threads=32,run=2,lanes=16,groups=1,depth=1,span=1,aligned=0"}},
      {"ReversedAndExclusive",
       "op f(x: f16[m, n]) -> (y: f16[m, n]) { y[i, j] = prod[r < n - 1 - j](x[i, j + 1 + r]) }",
       {{"m", {2}}, {"n", {264, 16}}},
       "",
       {"family=chain,threads=32,run=2,lanes=2,groups=2,depth=1,span=4"},
       {{"x", near_one}}},
      {"LogSumExp",
       "op f(x: f32[m, n]) -> (y: f32[m, n]) {\n let peak[i < m, j < n] = max[r < j + 1](x[i, r])\n"
       " y[i, j] = peak[i, j] + log(sum[r < j + 1](exp(x[i, r] - peak[i, j]))) }",
       {{"m", {2}}, {"n", {300}}},
       "",
       {"family=chain,threads=32,run=2,lanes=4,groups=2,depth=1,span=1"},
       {{"x", [](int64_t at, double drawn) { return at < 19 ? -INFINITY : 40 * drawn; }}}},
      {"SelectiveScan",
       "op f(u: bf16[b, d, l], dt: bf16[b, d, l], A: f32[d, n], B: bf16[b, n, l], C: bf16[b, n, l], D: f32[d])\n"
       "    -> (y: bf16[b, d, l], last: f32[b, d, n]) {\n let h[a < b, c < d, s < n, t < l] = 0.0\n"
       " for a < b, c < d, s < n, t < l: h[a, c, s, t] =\n"
       "     exp(dt[a, c, t] * A[c, s]) * h[a, c, s, t - 1] + dt[a, c, t] * B[a, s, t] * u[a, c, t]\n"
       " y[a, c, t] = sum[s < n](h[a, c, s, t] * C[a, s, t]) + D[c] * u[a, c, t]\n last[a, c, s] = h[a, c, s, l - 1] }",
       {{"b", {2}}, {"d", {5}}, {"n", {7}}, {"l", {72, 0}}},
       "",
       {"family=chain,threads=32,run=8,share=4,lanes=1,groups=1,depth=1,span=0",
        "family=chain,threads=64,run=2,share=2,lanes=2,groups=2,depth=1,span=1"},
       {{"A", decaying}, {"dt", positive}}},
      {"TimeOutermostFromAGivenState",
       "op f(a: f16[l, d], x: f16[l, d], cut: bool[l], first: f32[d]) -> (y: f16[l, d], last: f32[d], total: f32[d]) "
       "{\n"
       " let h[t < l + 1, c < d] = first[c]\n"
       " for t < l, c < d: h[t + 1, c] = where(cut[t], 0.0, sigmoid(a[t, c]) * h[t, c]) + x[t, c]\n"
       " y[t, c] = tanh(h[t + 1, c]) * h[t, c]\n last[c] = h[l, c]\n total[c] = sum[t < l](h[t + 1, c] * a[t, c]) }",
       {{"l", {37, 0}}, {"d", {24}}},
       "",
       {"family=chain,threads=32,run=2,vector=4,lanes=1,groups=4,depth=1,span=0",
        "family=chain,threads=32,run=1,vector=2,lanes=1,groups=4,depth=1,span=1"},
       {{"cut", [](int64_t at, double) { return at % 11 == 5; }}}},
      {"GatedAttention",
       "op f(q: f32[l, k], key: f32[l, k], g: f32[l, k], x: f32[l, v]) -> (y: f32[l, v]) {\n"
       " let h[t < l, c < k, e < v] = key[t, c] * x[t, e]\n"
       " for t < l, c < k, e < v: h[t, c, e] += sigmoid(g[t, c]) * h[t - 1, c, e]\n"
       " y[t, e] = sum[c < k](q[t, c] * h[t, c, e]) }",
       {{"l", {13}}, {"k", {32}}, {"v", {6}}},
       "",
       {"family=chain,threads=32,run=2,vector=2,share=8,lanes=1,groups=1,depth=1,span=0"}},
      // An infinite factor lasts to the end of its segment, and is no NaN.
      {"SegmentedProduct",
       "op f(x: f32[m, n], cut: bool[n]) -> (y: f32[m, n]) {\n"
       " for i < m, j < n: y[i, j] = where(j == 0 or cut[j], 1, y[i, j - 1]) * x[i, j] }",
       {{"m", {2}}, {"n", {300}}},
       "",
       {"family=chain,threads=32,run=4,lanes=4,groups=2,depth=1,span=1", "family=scan,run=5,threads=32"},
       {{"x", [](int64_t at, double drawn) { return at % 150 == 46 ? INFINITY : near_one(at, drawn); }},
        {"cut", [](int64_t at, double) { return at % 83 == 10; }}}},
      {"NonlinearInPlace",
       "op f(x: inout f64[m, n]) -> (y: f64[m]) {\n for i < m, j < n: x[i, j] = tanh(0.5 * x[i, max(j - 1, 0)] + x[i, "
       "j])\n"
       " y[i] = max[j < n](x[i, j]) }",
       {{"m", {33}}, {"n", {22}}},
       "",
       {"family=chain,threads=32,run=4,depth=2"}},
  };
  return cases;
}

const Case& relay_case() {
  static const Case example{"Relay",
                            "op f(x: inout f32[m, n], to: i32[n], w: f32[n]) {\n"
                            " for i < m, j < n: x[i, to[j]] += w[j] * x[i, n - 1 - j] }",
                            {{"m", {3}}, {"n", {13}}},
                            "",
                            {"family=relay"},
                            {{"to", [](int64_t at, double) {
                                return at == 9 ? 7 : at == 10 ? 2 : 11 - at - at % 3 / 2;
                              }}}};
  return example;
}

const std::vector<Case>& long_row_cases() {
  constexpr int64_t kLong = 1 << 18;
  static const std::vector<Case> cases = {
      // A variance from sums of squares would lose all of its digits.
      {"NormFarFromZero",
       "layer_norm",
       {{"m", {2}}, {"n", {3000, 4}}},
       "T=f32",
       {"family=online_rows,parts=16,threads=32"},
       {{"x", [](int64_t, double drawn) { return 3000 + drawn; }}},
       {"family=online_rows,parts=16"},
       {{"n", kLong}}},
      {"SoftmaxWithMaskedParts",
       "softmax",
       {{"m", {3}}, {"n", {1000}}},
       "",
       {"family=online_rows,parts=8,threads=32"},
       {{"x", [](int64_t at, double drawn) { return at < 400 || at >= 2000 ? -INFINITY : 9 * drawn; }}},
       {"family=online_rows,parts=8"},
       {{"n", kLong}}},
      {"NormOverReshapedGroups",
       "op f(x: f32[b, 4, 8, 32]) -> (y: f32[b, 4, 8, 32]) {\n"
       " let mean[a < b, g < 2] = sum[e < 2, p < 256](x[a, g * 2 + e, p / 32, p % 32]) / 512\n"
       " y[a, e, i, j] = x[a, e, i, j] - mean[a, e / 2] }",
       {{"b", {3}}},
       "",
       {"family=rows,cache=1"},
       {},
       {"family=rows"}},
      {"GradientOfABatchNorm",
       "op f(x: f32[n, c]) -> (y: f32[n, c]) {\n let mean[e < c] = sum[i < n](x[i, e]) / n\n"
       " y[i, e] = (x[i, e] - mean[e]) * rsqrt(sum[r < n](pow(x[r, e] - mean[e], 2)) / n + 1e-5) }.grad",
       {{"n", {300}}, {"c", {8}}},
       "",
       {"family=online_columns,parts=8,threads=32"},
       {},
       {"family=online_columns,parts=8"},
       {{"n", kLong}}},
      // Its sums share their loops, and meet together in a cluster.
      {"GradientOfANormOverImages",
       "op f(x: f32[3, c, 35], w: f32[c]) -> (y: f32[3, c, 35]) {\n"
       " let mean[e < c] = sum[a < 3, p < 35](x[a, e, p]) / 105\n"
       " let scale[e < c] = rsqrt(sum[a < 3, p < 35](pow(x[a, e, p] - mean[e], 2)) / 105 + 1e-5)\n"
       " y[a, e, p] = (x[a, e, p] - mean[e]) * scale[e] * w[e] }.grad",
       {{"c", {2}}},
       "",
       {"family=rows,parts=2,threads=32,cache=0"},
       {},
       {"family=rows"}},
      // Three of its sums have the same inner one.
      {"GradientOfAResponseNorm",
       "op f(x: f32[2, n, 32], w: f32[32]) -> (y: f32[2, n, 32]) {\n"
       " let size[a < 2, e < 32] = sqrt(sum[p < n](x[a, p, e] * x[a, p, e]))\n"
       " y[a, p, e] = w[e] * x[a, p, e] * size[a, e] / sum[r < 32](size[a, r]) }.grad",
       {{"n", {40}}},
       "",
       {"layout=dense,1.family=columns,1.parts=1"},
       {},
       {""},
       {{"n", kLong}}},
      {"NormOverGroupsOfChannelsLast",
       "op f(x: f16[2, n, 24]) -> (y: f16[2, n, 24]) {\n"
       " let size[a < 2, g < 2] = sum[p < n, e < 12](pow(x[a, p, g * 12 + e], 2))\n"
       " y[a, p, e] = x[a, p, e] * rsqrt(size[a, e / 12]) }",
       {{"n", {40}}},
       "",
       {"layout=dense,1.family=columns,1.parts=1,1.vector=8"},
       {},
       {""},
       {{"n", kLong}}},
  };
  return cases;
}

const std::vector<Case>& column_sum_cases() {
  static const std::vector<Case> cases = {
      {"GradientOfALayerNorm",
       "layer_norm.grad",
       {{"m", {70, 0}}, {"n", {264}}},
       "",
       {"family=rows_and_columns,parts=32,threads=64,vector=4,cache=1"},
       {},
       {},
       {{"m", 4096}}},
      {"WrittenBeforeTheRows",
       "op f(x: f16[m, n], r: f32[m, 1]) -> (w: f16[n], y: f16[m, n]) {\n w[j] = sum[i < m](x[i, j] * r[i, 0])\n"
       " y[i, j] = x[i, j] * sum[k < n](x[i, k]) }",
       {{"m", {67}}, {"n", {128}}},
       "",
       {"family=rows_and_columns,parts=32,threads=32"},
       {},
       {},
       {{"m", 1024}}},
      {"OverABatchAndASequence",
       "op f(x: f32[b, s, n]) -> (y: f32[b, s, n], usual: f32[n]) {\n let peak[a < b, i < s] = max[j < n](x[a, i, j])\n"
       " y[a, i, j] = x[a, i, j] - peak[a, i]\n usual[j] = sum[a < b, i < s](exp(x[a, i, j] - peak[a, i])) / (b * s) }",
       {{"b", {2}}, {"s", {37}}, {"n", {136, 8}}},
       "",
       {"1.family=rows_and_columns,1.parts=32,1.threads=32,1.cache=0,1.depth=2"},
       {},
       {},
       {{"s", 2048}}},
  };
  return cases;
}

}  // namespace tilewright::test_support
