#include "tests/schedules/support/type_cases.h"

#include <cmath>

#include "compiler/reference/rounding.h"

namespace tilewright::test_support {
namespace {

// Every value and every tie of the narrow floats is an f16 whose low seven bits are zero. Each comes with the two f32
// values beside it.
constexpr int64_t kProbes = int64_t{3} * 512;

double probe(int64_t position, double /*drawn*/) {
  const auto value = static_cast<float>(reference::from_f16(position / 3 << 7));
  return position % 3 == 0 ? value : std::nextafter(value, position % 3 == 1 ? -INFINITY : INFINITY);
}

Edit every_code(ElementType type) {
  return [type](int64_t position, double) { return reference::from_narrow(type, position % (1 << bits_of(type))); };
}

double count_of_a_shift(int64_t position, double /*drawn*/) { return static_cast<double>(position % 71 - 3); }

}  // namespace

const std::vector<Case>& type_cases() {
  static const std::vector<Case> cases = {
      {"EveryRounding",
       R"(op f(x: f32[n]) -> (a: f8e4m3[n], b: f8e5m2[n], c: f4e2m1[n], d: f8e4m3[n], t: f32[n], sign: bool[n]) {
            a[i] = x[i]  b[i] = x[i]  c[i] = x[i]  d[i] = f64(x[i]) * 1.000000000001  t[i] = tf32(x[i] * 1.00048828125)
            sign[i] = 1.0 / c[i] < 0.0 })",
       {{"n", {kProbes}}},
       "",
       {},
       {{"x", probe}}},
      {"EveryCode",
       R"(op f(a: f8e4m3[n], b: f8e5m2[n], c: f4e2m1[n]) -> (x: f32[n], y: f32[n], z: f32[n], nan: bool[n]) {
            x[i] = a[i]  y[i] = b[i]  z[i] = c[i]  nan[i] = a[i] != a[i] })",
       {{"n", {256, 257}}},
       "",
       {},
       {{"a", every_code(ElementType::F8E4M3)},
        {"b", every_code(ElementType::F8E5M2)},
        {"c", every_code(ElementType::F4E2M1)}}},
      {"Bits",
       R"(op f(a: i32[n], b: u32[n], c: i64[n], s: i8[n]) -> (y: i64[n], z: i64[n], w: u32[n], u: u16[n], v: i16[n]) {
            y[i] = (a[i] >> s[i]) ^ (b[i] >> s[i]) * 3 ^ (c[i] >> s[i]) * 5 ^ (a[i] | b[i]) ^ (c[i] & a[i])
            z[i] = (a[i] << s[i]) ^ (c[i] << s[i]) * 3 ^ (b[i] & 0xffff) << 16 ^ (s[i] << (i & 7)) * 7 ^ ~b[i]
            w[i] = a[i] >> 4 * (i % 8) & 15 | (i >> 3) << 4 | a[i] & -4096
            u[i] = a[i] >> 14
            v[i] = u32(f32(b[i] >> 8) * 512.0) / 65536 - 32770 + u16(b[i] >> 28) })",
       {{"n", {300}}},
       "",
       {},
       {{"s", count_of_a_shift}}},
      {"MoreFunctions",
       R"(op f(x: f32[n], p: f32[n], seed: i64[n]) -> (y: f32[n], z: f32[n], r: f32[n]) {
            y[i] = exp2(x[i]) + log2(p[i]) + round(x[i] * 4.0) * x[i] + tf32(x[i]) * p[i]
            z[i] = log1p(p[i] * 1e-5) + expm1(x[i] * 1e-5)
            r[i] = random(seed[i] ^ 1, i * 40000000 - 5) })",
       {{"n", {200}}}},
      {"MoreFunctionsGradient",
       R"(op f(x: f32[n], p: f32[n]) -> (y: f32[n]) {
            y[i] = exp2(x[i]) * log2(p[i]) + log1p(p[i]) * expm1(tf32(x[i])) * (random(7, i) < 0.5) }.grad)",
       {{"n", {40}}}},
      {"NarrowTargetsOfLoops",
       R"(op f(x: f32[n], g: i32[n]) -> (a: f8e4m3[n], b: f4e2m1[7], c: u16[7], d: f8e5m2[7]) {
            for i < n: a[i] = a[i - 1] * 0.5 + a[i - 2] * 0.25 + x[i]
            for i < n: b[g[i]] += x[i] * 0.4
            for i < n: c[g[i]] += 9000
            for i < n: d[g[i]] += x[i] })",
       {{"n", {50}}}},
  };
  return cases;
}

const std::vector<Case>& fp8_cases() {
  static const std::vector<Case> cases = {
      {"RowScales",
       "row_scaled_matmul",
       {{"m", {20}}, {"k", {400}}, {"n", {72}}},
       "X=f8e5m2",
       {"swap=1,tile_m=24,tile_n=128,warpgroups=1,tile_k=256,parts=2,split=cluster"}},
      {"BlockScales",
       "block_scaled_matmul",
       {{"m", {9}}, {"k", {384}}, {"n", {136}}},
       "",
       {"swap=0,tile_m=128,tile_n=64,warpgroups=1,cluster_n=1,cluster_m=1,parts=1,split=stream,store=tma",
        "swap=1,tile_m=16,tile_n=128,warpgroups=2,tile_k=256,parts=2,split=cluster"},
       {},
       {},
       {{"m", 256}}},
      {"SharedScales",
       "block_scaled_matmul",
       {{"m", {70}}, {"k", {1200}}, {"n", {40}}},
       "",
       {"swap=0,tile_m=128,tile_n=32,warpgroups=1,tile_k=128,parts=1,split=cluster,share_scales=1"}},
      {"SumsOfBlocks",
       R"(op f(x: f8e4m3[m, 64 * g], w: f8e4m3[g * 64, n], a: bf16[g, m], b: f32[n, g]) -> (y: f32[m, n]) {
            let p[i < m, j < n, c < g] = sum[r < 64](x[i, r + c * 64] * w[64 * c + r, j])
            y[i, j] = sum[c < g](p[i, j, c] * a[c, i] / b[j, c]) })",
       {{"m", {24}}, {"g", {5, 1}}, {"n", {80}}}},
      {"QuantisedGateAndUp",
       R"(op f(x: bf16[m, 256], g: f8e4m3[n, 8, 32], u: f8e4m3[n, 8, 32], e: u8[n, 8]) -> (y: bf16[m, n]) {
            let q[i < m, c < 8, r < 32] = f8e4m3(x[i, 32 * c + r] * 8.0)
            let gate[i < m, j < n] = sum[c < 8, r < 32](q[i, c, r] * g[j, c, r] * exp2(e[j, c] - 127))
            y[i, j] = sigmoid(gate[i, j]) * sum[c < 8, r < 32](q[i, c, r] * u[j, c, r]) })",
       {{"m", {16}}, {"n", {72}}}},
  };
  return cases;
}

const std::vector<Case>& quantising_cases() {
  static const std::vector<Case> cases = {
      {"NormByRows",
       R"(op f(x: bf16[m, n], w: bf16[n]) -> (q: f8e4m3[m, n], s: f32[m]) {
            let h = rms_norm(x, w, 1e-6)
            let codes, scales = quantize_rows(h)
            q[i, j] = codes[i, j]  s[i] = scales[i] })",
       {{"m", {5}}, {"n", {1024}}}},
      {"ActivationByBlocks",
       R"(op f(x: bf16[m, n], u: bf16[m, n]) -> (q: f8e4m3[m, n], s: f32[m, (n + 127) / 128]) {
            let h = silu_and_mul(x, u)
            let codes, scales = quantize_blocks(h)
            q[i, j] = codes[i, j]  s[i, b] = scales[i, b] })",
       {{"m", {5}}, {"n", {1024}}}},
      {"AddAndNormByBlocks",
       R"(op f(x: bf16[m, n], r: inout bf16[m, n], w: bf16[n]) -> (q: f8e4m3[m, n], s: f32[(n + 127) / 128, m]) {
            r[i, j] += x[i, j]
            let scale[i < m] = rsqrt(sum[j < n](r[i, j] * r[i, j]) / n + 1e-6)
            let h[i < m, j < n] = r[i, j] * scale[i] * w[j]
            s[b, i] = max[j < 128](abs(h[i, b * 128 + j])) / 448.0
            q[i, j] = h[i, j] / s[j / 128, i] })",
       {{"m", {5}}, {"n", {1064}}}},
  };
  return cases;
}

}  // namespace tilewright::test_support
