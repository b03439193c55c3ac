#include <cmath>

#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {
namespace {

// One head of attention whose scores are `z`, written in terms of their product `qk[i, j]`.
std::string attention_with(const std::string& more_inputs, const std::string& z) {
  return "op f(q: bf16[s, d], k: bf16[t, d], v: bf16[t, w]" + more_inputs + R"() -> (y: bf16[s, w]) {
    let qk[i < s, j < t] = sum[c < d](q[i, c] * k[j, c])
    let z[i < s, j < t] = )" +
         z + R"(
    let p[i < s, j < t] = exp(z[i, j] - max[r < t](z[i, r]))
    y[i, c] = sum[j < t](p[i, j] * v[j, c]) / sum[j < t](p[i, j]) })";
}

Edit cycling(std::vector<double> values) {
  return [values = std::move(values)](int64_t position, double) { return values[position % values.size()]; };
}

// Makes NaN of the keys from `first` on, in a tensor of `keys` keys with `width` elements each.
Edit unused_from(int64_t first, int64_t keys, int64_t width) {
  return [=](int64_t position, double drawn) { return position / width % keys >= first ? NAN : drawn; };
}

}  // namespace

const std::vector<Case>& sweep_cases() {
  using Sizes = std::map<std::string, std::vector<int64_t>>;
  const Sizes one_head = {{"s", {200}}, {"t", {300}}, {"d", {32}}, {"w", {32}}};
  const Sizes heads = {{"b", {1}}, {"h", {2}}, {"g", {2}}, {"s", {150}}, {"t", {150}}, {"d", {64}}, {"w", {64}}};
  const auto with = [](Sizes sizes, const Sizes& changes) {
    for (const auto& [name, values] : changes) sizes[name] = values;
    return sizes;
  };
  static const std::vector<Case> cases = {
      {"Attention",
       "attention",
       with(heads, {{"g", {1}}, {"s", {260, 1, 0, 7}}, {"t", {200, 70, 3, 0}}, {"d", {128}}, {"w", {128}}}),
       "",
       {"tile_m=128,warpgroups=2,tile_n=176,lag=1,ping_pong=1,cluster=2,persist=1,store=tma",
        "pack=1,tile_m=64,tile_n=48,lag=0,lazy=0,parts=3"}},
      {"Causal",
       "causal_attention",
       with(heads, {{"b", {2}}, {"s", {400}}, {"t", {400}}}),
       "T=bf16",
       {"tile_m=192,warpgroups=3,tile_n=128,lag=1,ping_pong=1,persist=1,band=4"}},
      {"OddWidths", "causal_attention", with(heads, {{"d", {80}}, {"w", {40}}})},
      {"UnalignedWidths", "attention", with(heads, {{"d", {33}}, {"w", {7}}})},
      {"WideHeads", "attention", with(heads, {{"h", {1}}, {"g", {1}}, {"s", {70}}, {"d", {256}}, {"w", {256}}})},
      {"LatentHeads", "attention", with(heads, {{"h", {16}}, {"g", {1}}, {"s", {1}}, {"d", {576}}, {"w", {512}}})},
      {"OneKey", "attention", with(heads, {{"s", {9}}, {"t", {1}}})},
      {"OneQuery", "attention", with(heads, {{"s", {1}}, {"t", {700}}}), "", {"parts=4,warm=4"}},
      {"RuntimeScale", "scaled_attention", with(heads, {{"t", {230}}}), "", {}, {{"ahead", cycling({80})}}},
      {"DenseMask",
       "masked_attention",
       with(heads, {{"mb", {1}}, {"mh", {1}}, {"ms", {150}}}),
       "",
       {"tile_m=64,tile_n=32,parts=2"},
       {{"mask",
         [](int64_t position, double drawn) { return position % 150 < 32   ? 1
                                                     : position % 150 < 96 ? 0
                                                                           : drawn; }}}},
      {"PaddedKeys", "masked_attention", with(heads, {{"mb", {1}}, {"mh", {1}}, {"ms", {1}}})},
      {"Bias", "biased_attention", with(heads, {{"mb", {1}}, {"mh", {2}}, {"ms", {150}}})},
      {"HugeLogits", attention_with("", "qk[i, j] * 3.7e11"), one_head},
      {"Window", attention_with("", "where(j <= i + t - s and i + t - s - j < 70, qk[i, j] / sqrt(d), -inf)"),
       one_head},
      {"SinkAndWindow",
       attention_with("", "where(j > i or (j >= 4 and j < i - 40), -inf, qk[i, j])"),
       one_head,
       "",
       {"tile_m=64,tile_n=32"}},
      {"RowsWithoutKeys", attention_with("", "qk[i, j] + where(j < i - 70, 0.0, -inf)"), one_head},
      {"CapAndSlope", attention_with(", slope: f32[]", "30 * tanh(qk[i, j] / 30) - slope[] * abs(i - j)"), one_head},
      {"Documents",
       attention_with(", document: i32[t]", "where(document[i] == document[j] and j <= i, qk[i, j], -inf)"),
       one_head,
       "",
       {},
       {{"document", [](int64_t position, double) { return std::floor(position / 90.0); }}}},
      {"Padding",
       attention_with(", is_real: bool[t], bias: f32[t]", "where(is_real[j], qk[i, j] + bias[j], -inf)"),
       one_head,
       "",
       {},
       {{"is_real", [](int64_t position, double) { return position < 170 && position % 50 != 3; }}}},
      {"Lengths",
       R"(op f(q: f16[b, s, d], k: f16[b, t, d], v: f16[b, t, d], n: i64[b]) -> (y: f16[b, s, d], lse: f32[b, s]) {
         let z[a < b, i < s, j < t] = sum[c < d](q[a, i, c] * 0.2 * k[a, j, c])
         let m[a < b, i < s] = max[j < n[a]](z[a, i, j])
         lse[a, i] = m[a, i] + log(sum[j < n[a]](exp(z[a, i, j] - m[a, i])))
         y[a, i, c] = sum[j < n[a]](exp(z[a, i, j] - lse[a, i]) * v[a, j, c]) })",
       {{"b", {4}}, {"s", {9}}, {"t", {200}}, {"d", {64}}},
       "",
       {"tile_n=64,parts=3,taper=0", "tile_n=32,lag=1,persist=1,parts=3,taper=1"},
       {{"n", cycling({131, 0, 1, 64})}, {"k", unused_from(131, 200, 64)}, {"v", unused_from(131, 200, 64)}}},
      {"LengthsPastTheEnd",
       R"(op f(q: f16[b, s, d], k: f16[b, t, d], v: f16[b, t, d], n: i32[b]) -> (y: f16[b, s, d]) {
         let z[a < b, i < s, j < t] = sum[c < d](q[a, i, c] * k[a, j, c])
         let m[a < b, i < s] = max[j < n[a]](z[a, i, j])
         y[a, i, c] = sum[j < n[a]](exp(z[a, i, j] - m[a, i]) * v[a, j, c]) / sum[j < n[a]](exp(z[a, i, j] - m[a, i])) })",
       {{"b", {3}}, {"s", {9}}, {"t", {40}}, {"d", {32}}},
       "",
       {},
       {{"n", cycling({500, -3, 40})}}},
      {"Packed",
       R"(op f(q: f16[t, h, d], k: f16[t, h, d], v: f16[t, h, d], start: i32[t]) -> (y: f16[t, h, d]) {
         let z[e < h, i < t, j < t] = sum[c < d](q[i, e, c] * k[j, e, c]) * rsqrt(d)
         let m[e < h, i < t] = max[j < i + 1 - start[i]](z[e, i, start[i] + j])
         let p[e < h, i < t, j < t] = exp(z[e, i, j] - m[e, i])
         y[i, e, c] = sum[j < i + 1 - start[i]](p[e, i, start[i] + j] * v[start[i] + j, e, c]) /
                      sum[j < i + 1 - start[i]](p[e, i, start[i] + j]) })",
       {{"t", {300}}, {"h", {2}}, {"d", {32}}},
       "",
       {},
       {{"start", [](int64_t position, double) { return std::floor(position / 110.0) * 110; }}}},
      {"PackedByOffsets",
       R"(op f(q: f16[t, d], k: f16[t, d], v: f16[t, d], at: i32[b + 1], room: f32[s], unused: f32[b]) -> (y: f16[t, d]) {
         let z[a < b, i < s, j < s] = sum[c < d](q[at[a] + i, c] * k[at[a] + j, c]) * rsqrt(d)
         let m[a < b, i < s] = max[j < i + 1](z[a, i, j])
         let l[a < b, i < s] = sum[j < i + 1](exp(z[a, i, j] - m[a, i]))
         for a < b, i < at[a + 1] - at[a], c < d:
           y[at[a] + i, c] = sum[j < i + 1](exp(z[a, i, j] - m[a, i]) * v[at[a] + j, c]) / l[a, i] })",
       {{"t", {260}}, {"d", {32}}, {"b", {4}}, {"s", {128}}},
       "",
       {},
       {{"at", cycling({0, 100, 100, 101, 250})}}},
      {"RowsPastTheLength",
       R"(op f(q: f16[b, s, d], k: f16[b, s, d], n: i32[b]) -> (y: f16[b, s, d]) {
         let z[a < b, i < s, j < s] = where(j < n[a], sum[c < d](q[a, i, c] * k[a, j, c]), -inf)
         let p[a < b, i < s, j < s] = exp(z[a, i, j] - max[r < s](z[a, i, r]))
         for a < b, i < n[a], c < d: y[a, i, c] = sum[j < s](p[a, i, j] * k[a, j, c]) / sum[j < s](p[a, i, j]) })",
       {{"b", {3}}, {"s", {150}}, {"d", {32}}},
       "",
       {},
       {{"n", cycling({70, 0, 150})}}},
      {"BlocksAndPrefix",
       attention_with(", prefix: i32[]",
                      "where((j / 48 <= i / 48 or j < prefix[]) and abs(i - j) < 130, qk[i, j], -inf)"),
       one_head,
       "",
       {"tile_m=64,tile_n=32"},
       {{"prefix", cycling({75})}}},
      {"NestedPages",
       R"(op f(q: f16[h, d], k: f16[pages, 16, 2, d], table: i32[mp], n: i32[]) -> (y: f16[h, d]) {
         let z[e < h, a < mp, j < 16] = where(a * 16 + j < n[], sum[c < d](q[e, c] * k[table[a], j, e % 2, c]), -inf)
         let m[e < h] = max[a < mp, j < 16](z[e, a, j])
         y[e, c] = sum[a < mp, j < 16](exp(z[e, a, j] - m[e]) * k[table[a], j, e % 2, c]) /
                   sum[a < mp, j < 16](exp(z[e, a, j] - m[e])) })",
       {{"h", {8}}, {"d", {64}}, {"pages", {12}}, {"mp", {9}}},
       "",
       {},
       {{"n", cycling({101})}}},
      {"Pages",
       "paged_decode",
       {{"b", {3}}, {"g", {2}}, {"u", {4}}, {"d", {128}}, {"w", {128}}, {"pages", {30}}, {"ps", {16}}, {"mp", {10}}},
       "T=bf16",
       {"tile_n=64,parts=2,lag=1,warm=2", "tile_n=48,parts=1,persist=1"},
       {{"table", [](int64_t position, double) { return position % 10 * 3 + position / 10; }},
        {"length", cycling({131, 1, 64})},
        {"k", unused_from(25 * 16 + 0, 480, 256)},
        {"v", unused_from(24 * 16 + 3, 480, 256)}}},
      {"OddPages",
       "paged_decode",
       {{"b", {2}}, {"g", {1}}, {"u", {3}}, {"d", {64}}, {"w", {32}}, {"pages", {40}}, {"ps", {5}}, {"mp", {20}}}},
      {"MergedHeads",
       R"(op f(x: f16[s, 3 * 128]) -> (y: f16[s, 128]) {
         let z[e < 2, i < s, j < s] = sum[c < 64](x[i, e * 64 + c] * x[j, 128 + e * 64 + c]) / 8
         let m[e < 2, i < s] = max[j < i + 1](z[e, i, j])
         let l[e < 2, i < s] = sum[j < i + 1](exp(z[e, i, j] - m[e, i]))
         y[i, f] = sum[j < i + 1](exp(z[f / 64, i, j] - m[f / 64, i]) / l[f / 64, i] * x[j, 256 + f]) })",
       {{"s", {140, 5}}}},
      {"SinkAndTransposedKeys",
       R"(op f(q: bf16[s, d], k: bf16[d, t], v: bf16[d, t], sink: f32[s], gate: bf16[s, d]) -> (y: bf16[s, d]) {
         let z[i < s, j < t] = sum[c < d](q[i, c] * k[c, j])
         let m[i < s] = max(max[j < t](z[i, j]), sink[i])
         let p[i < s, j < t] = pow(2.0, (z[i, j] - m[i]) * 0.3)
         let l[i < s] = sum[j < t](p[i, j]) + pow(2.0, (sink[i] - m[i]) * 0.3)
         y[i, c] = sum[j < t](p[i, j] * v[c, j]) / l[i] * sigmoid(gate[i, c]) })",
       {{"s", {70}}, {"t", {136}}, {"d", {64}}}},
      {"RoundedWeights",
       R"(op f(q: bf16[s, d], k: bf16[t, d], v: bf16[t, d]) -> (y: bf16[s, d]) {
         let z[i < s, j < t] = sum[c < d](q[i, c] * k[j, c]) * rsqrt(d)
         let e[i < s, j < t] = exp(z[i, j] - max[r < t](z[i, r]))
         let p[i < s, j < t] = bf16(e[i, j] / sum[r < t](e[i, r]))
         y[i, c] = sum[j < t](p[i, j] * v[j, c]) })",
       {{"s", {70}}, {"t", {136}}, {"d", {32}}}},
      {"NoNormaliser",
       R"(op f(q: f16[s, d], k: f16[s, d], v: f16[s, d]) -> (y: f32[s, d]) {
         y[i, c] = sum[j < s]((j <= i) * sigmoid(sum[r < d](q[i, r] * k[j, r])) * v[j, c]) })",
       {{"s", {200}}, {"d", {32}}}},
      {"ProjectedAndRotated",
       R"(op f(x: f16[s, n], wq: f16[d, n], k: f16[s, d], turn: f32[s, d]) -> (y: f16[s, d]) {
         let q[i < s, c < d] = f16(sum[r < n](x[i, r] * wq[c, r]))
         let z[i < s, j < s] = sum[c < d](q[i, c] * f16(k[j, c] * turn[j, c]))
         y[i, c] = sum[j < s](exp(z[i, j] / 16) * k[j, c]) / sum[j < s](exp(z[i, j] / 16)) })",
       {{"s", {100}}, {"n", {64}}, {"d", {32}}}},
      {"TwoLayers",
       R"(op f(x: bf16[m, k], up: bf16[n, k], gate: bf16[n, k], bias: f32[n], down: bf16[o, n]) -> (y: bf16[m, o]) {
         let u[i < m, j < n] = sum[r < k](x[i, r] * up[j, r]) + bias[j]
         let g[i < m, j < n] = sum[r < k](x[i, r] * gate[j, r])
         y[i, c] = sum[j < n](max(g[i, j], 0.0) * u[i, j] * down[c, j]) })",
       {{"m", {150}}, {"k", {64}}, {"n", {600}}, {"o", {48}}}},
      {"CrossEntropy",
       R"(op f(x: bf16[t, h], w: bf16[v, h], bias: f32[v], target: i64[t]) -> (loss: f32[]) {
         let z[i < t, j < v] = sum[c < h](x[i, c] * w[j, c]) + bias[j]
         let m[i < t] = max[j < v](z[i, j])
         loss[] = sum[i < t](m[i] + log(sum[j < v](exp(z[i, j] - m[i]))) - z[i, target[i]]) / t })",
       {{"t", {260, 3}}, {"h", {328}}, {"v", {700}}},
       "",
       {"tile_m=128,warpgroups=2,tile_n=256,parts=2,cluster=2,persist=1,stages=4"}},
      {"ChunkedGradient",
       R"(op f(x: bf16[t, h], w: bf16[v, h], target: i64[t]) -> (loss: f32[]) {
         let z[i < t, j < v] = sum[c < h](x[i, c] * w[j, c])
         let m[i < t] = max[j < v](z[i, j])
         loss[] = sum[i < t](where(target[i] % 3 > 0, m[i] + log(sum[j < v](exp(z[i, j] - m[i]))) - z[i, target[i]], 0.0)) }.grad)",
       {{"t", {20}}, {"h", {520}}, {"v", {1100}}},
       "",
       {},
       {},
       {},
       {{"t", 1 << 16}}},
      {"Band",
       R"(op f(q: f16[s, d], k: f16[s, d], v: f16[s, d]) -> (y: f16[s, d]) {
         let z[i < s, j < 50] = where(i - 49 + j >= 0, sum[c < d](q[i, c] * k[i - 49 + j, c]), -inf)
         let p[i < s, j < 50] = exp(z[i, j] - max[r < 50](z[i, r]))
         y[i, c] = sum[j < 50](p[i, j] * v[i - 49 + j, c]) / sum[j < 50](p[i, j]) })",
       {{"s", {200}}, {"d", {32}}},
       "",
       {"tile_m=128"}},
      {"BandWithZeros",
       R"(op f(q: f16[s, d], k: f16[s, d], v: f16[s, d]) -> (y: f16[s, d]) {
         let z[i < s, j < 41] = sum[c < d](q[i, c] * k[i + j - 20, c]) / 4
         let p[i < s, j < 41] = exp(z[i, j] - max[r < 41](z[i, r]))
         y[i, c] = sum[j < 41](p[i, j] * v[i + j - 20, c]) / sum[j < 41](p[i, j]) })",
       {{"s", {200}}, {"d", {32}}},
       "",
       {"tile_m=128"}},
      {"NearestAndRank",
       R"(op f(x: f16[m, d], c: f16[n, d]) -> (nearest: i32[m], closer: i32[m]) {
         let distance[i < m, j < n] = sum[r < d](c[j, r] * c[j, r]) - 2 * sum[r < d](x[i, r] * c[j, r])
         nearest[i] = argmin[j < n](distance[i, j])
         closer[i] = sum[j < n](distance[i, j] < 5.0) })",
       {{"m", {100}}, {"n", {333}}, {"d", {24}}},
       "",
       {"2.family=sweep,2.parts=3,2.tile_n=32"}},
      {"Gradient", "causal_attention.grad", with(heads, {{"h", {4}}, {"s", {70}}, {"t", {70}}})},
      {"PackedGradient",
       R"(op f(x: bf16[2, s, 192]) -> (y: bf16[2, s, 64]) {
         let z[b < 2, e < 2, i < s, j < s] = sum[c < 32](x[b, i, e * 32 + c] * x[b, j, e * 32 + c + 64]) / 6
         let p[b < 2, e < 2, i < s, j < s] = exp(z[b, e, i, j] - max[r < s](z[b, e, i, r]))
         let heads[b < 2, e < 2, i < s, c < 32] = sum[j < s](p[b, e, i, j] * x[b, j, e * 32 + c + 128]) / sum[j < s](p[b, e, i, j])
         y[b, i, r] = heads[b, r / 32, i, r % 32] }.grad)",
       {{"s", {40}}}},
      {"Forward", "causal_attention.forward", heads},
      {"Backward", "attention.backward", with(heads, {{"d", {128}}, {"w", {128}}}), "T=bf16"},
  };
  return cases;
}

}  // namespace tilewright::test_support
