#include "tests/schedules/support/form_cases.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace tilewright::test_support {
namespace {

std::string transposed(int stride, int dilation, int padding) {
  return fmt::format(R"(op f(x: f32[c, n], w: f32[c, k]) -> (y: f32[{0} * n + 3]) {{
    y[i] = sum[r < c, u < k](where((i + {2} - {1} * u) % {0} == 0, x[r, (i + {2} - {1} * u) / {0}], 0.0) * w[r, u]) }})",
                     stride, dilation, padding);
}

}  // namespace

const std::vector<Case>& solved_cases() {
  static const std::vector<Case> cases = {
      {"ResizingGradient",
       "op f(x: f32[c, 7, 19]) -> (y: f32[c, 23, 8]) {\n"
       " let down[i < 23] = max((f32(i) + 0.5) * 7.0 / 23.0 - 0.5, 0.0)\n"
       " let across[j < 8] = i64(f32(j) * 2.5714285)\n"
       " y[o, i, j] = x[o, i64(down[i]), across[j]] * (1.0 - down[i] % 1.0) +\n"
       "  x[o, min(i64(down[i]) + 1, 6), across[j]] * (down[i] % 1.0) }.grad",
       {{"c", {2, 1}}}},
      {"AdaptivePoolGradient",
       "op f(x: f32[c, 17]) -> (y: f32[c, 5]) {\n"
       " y[o, i] = sum[u < (i * 17 + 21) / 5 - i * 17 / 5](x[o, i * 17 / 5 + u]) }.grad",
       {{"c", {2, 1}}}},
      {"ReflectedAndClampedPaddingGradient",
       "op f(x: f32[c, 9, 6]) -> (y: f32[c, 14, 9]) {\n"
       " y[o, i, j] = x[o, 8 - abs(8 - abs(i - 3)), min(max(j - 2, 0), 5)] }.grad",
       {{"c", {2, 1}}}},
      {"Transposed", transposed(2, 1, 1), {{"c", {3}}, {"n", {9, 1}}, {"k", {3, 4, 1}}}},
      {"TransposedGradients", transposed(3, 1, 2) + ".grad", {{"c", {2}}, {"n", {17}}, {"k", {5}}}},
      {"DilationCoprimeToStride", transposed(5, 3, 4), {{"c", {2}}, {"n", {6}}, {"k", {7}}}},
      {"DilationSharingAFactor", transposed(6, 4, 1), {{"c", {2}}, {"n", {6}}, {"k", {5}}}},
      {"FlippedWithAMask",
       "op f(x: f32[n], w: f32[7]) -> (y: f32[3 * n]) { y[i] = sum[u < 7](x[(i + u - 4) / 3] * w[u] * "
       "((i + u) % 3 == 1)) }",
       {{"n", {11, 2}}}},
      {"GroupedScatter",
       "op f(x: f32[6, n], w: f32[6, 2, 4], y: inout f32[4, 2 * n]) {\n"
       " for c < 6, i < n, o < 2, u < 4: y[c / 3 * 2 + o, 2 * i + u - 1] += x[c, i] * w[c, o, u] }",
       {{"n", {10, 1}}}},
      {"GradientsWithSizesForStrideAndGroups",
       "op f(x: f32[c, s * n], w: f32[c, d, 3]) -> (y: f32[c, n]) {\n"
       " y[o, i] = sum[r < d, u < 3](x[o / d * d + r, s * i + u - 1] * w[o, r, u]) }.grad",
       {{"c", {6}}, {"d", {2}}, {"s", {2}}, {"n", {9}}}},
      {"NarrowBand",
       "op f(a: f32[n, n], x: f32[n]) -> (y: f32[n]) { y[i] = sum[r < n](where(abs(i - r) <= 2, a[i, r] * x[r], 0.0)) "
       "}",
       {{"n", {40, 3}}}},
      {"GroupedStridedGradients",
       "op f(x: f32[6, 11, 8], w: f32[4, 3, 3, 2]) -> (y: f32[4, 6, 4]) { y[o, i, j] = sum[c < 3, u < 3, v < 2]("
       "x[o / 2 * 3 + c, 2 * i + u - 1, 2 * j + 3 * v - 1] * w[o, c, u, v]) }.grad",
       {}},
      {"RolledAndFoldedGradient",
       "op f(x: f32[8, 12]) -> (y: f32[6, 16]) { y[i, j] = x[(i / 3 * 4 + j / 4 + 5) % 8, (i % 3 * 4 + j % 4 + 2) % "
       "12] }"
       ".grad",
       {}},
      {"ClippedWindows",
       "op f(x: f32[h, 17]) -> (y: f32[(h + 1) / 2, 5]) {\n"
       " y[i, j] = max[u < min(2 * i + 2, h) - max(2 * i - 1, 0), v < (j * 17 + 21) / 5 - j * 17 / 5](\n"
       "  x[max(2 * i - 1, 0) + u, j * 17 / 5 + v]) }",
       {{"h", {9, 2}}}},
      {"MinimumByLoop",
       "op f(x: f32[n, 3]) -> (y: f32[3]) { for i < n, j < 3: y[j] = min(x[i, j], y[j]) }",
       {{"n", {5, 0}}}},
      {"TransposedOverItsInput",
       "op f(x: f32[n], w: f32[3]) -> (y: f32[2 * n]) { y[i] = sum[u < n](x[u] * w[i + 1 - 2 * u]) }",
       {{"n", {20, 1}}}},
      {"RolledScatter", "op f(x: f32[n]) -> (y: f32[5]) { for i < n: y[(2 * i + 3) % 5] += x[i] }", {{"n", {23, 2}}}},
      {"TriangularScatter",
       "op f(a: f32[n, n]) -> (y: f32[n]) { for i < n, r < n - i: y[i + r] += a[i, r] }",
       {{"n", {12, 5}}}},
  };
  return cases;
}

const std::vector<Case>& disguised_products() {
  const auto square = [](const std::string& body) {
    return "op f(a: bf16[n, n], b: bf16[n, p]) -> (y: bf16[n, p]) { " + body + " }";
  };
  const std::vector<std::string> product = {"family=contraction"};
  static const std::vector<Case> cases = {
      {"Triangular",
       square("y[i, j] = sum[r < i + 1](a[i, r] * b[r, j])"),
       {{"n", {520, 136}}, {"p", {8}}},
       "",
       {"family=contraction,tile_m=128,parts=1,store=direct", "family=contraction,tile_m=64,parts=2"}},
      {"UpperByOffset",
       square("y[i, j] = sum[r < n - i](a[i, i + r] * b[i + r, j])"),
       {{"n", {520}}, {"p", {8}}},
       "",
       {"family=contraction,tile_k=128"}},
      {"Banded",
       square("y[i, j] = sum[d < 41](a[i, i + d - 20] * b[i + d - 20, j])"),
       {{"n", {200}}, {"p", {24}}},
       "",
       product},
      {"TriangularResult",
       "op f(a: f16[n, 16], b: f16[16, n]) -> (y: f16[n, n]) {\n"
       " for i < n, j < i + 1: y[i, j] = sum[r < 16](a[i, r] * b[r, j]) }",
       {{"n", {512}}},
       "",
       {"family=contraction,tile_m=128,tile_n=128"}},
      {"UnusedTermsAreNaN",
       "op f(a: bf16[g, 16, k], b: bf16[g, k, 8], length: i32[g]) -> (y: bf16[g, 16, 8]) {\n"
       " y[e, i, j] = sum[r < length[e]](a[e, i, r] * b[e, r, j]) }",
       {{"g", {2}}, {"k", {72}}},
       "",
       product,
       {{"length", [](int64_t at, double) { return 30.0 + 20 * static_cast<double>(at); }},
        {"b", [](int64_t at, double drawn) { return at / 8 % 72 < 50 ? drawn : NAN; }}}},
      {"GatedHalves",
       "op f(x: bf16[m, 32], w: bf16[48, 32], bias: f32[48]) -> (y: bf16[m, 24]) {\n"
       " let h[i < m, j < 48] = sum[r < 32](x[i, r] * w[j, r]) + bias[j]\n y[i, j] = h[i, j] * tanh(h[i, j + 24]) }",
       {{"m", {20}}},
       "",
       {"family=contraction,parts=1"}},
      {"LongFilter",
       "op f(x: f16[2, n], h: f16[33]) -> (y: f16[2, n]) { y[b, i] = sum[u < 33](h[u] * x[b, i - u]) }",
       {{"n", {400}}},
       "",
       product},
      {"GroupedTransposed",
       "op f(x: bf16[2, 32, 5, 6], w: bf16[32, 8, 3, 4], bias: f32[16]) -> (y: bf16[2, 16, 9, 12]) {\n"
       " y[b, o, i, j] = bias[o] + sum[r < 16, u < 3, v < 4](where((i + 1 - u) % 2 == 0 and (j + 1 - v) % 2 == 0,\n"
       "   x[b, o / 8 * 16 + r, (i + 1 - u) / 2, (j + 1 - v) / 2], 0.0) * w[o / 8 * 16 + r, o % 8, u, v]) }",
       {},
       "",
       product},
      {"TransposedAndStoredInWholeTiles",
       "op f(x: bf16[2, 32, 4, 8], w: bf16[32, 16, 4, 4]) -> (y: bf16[2, 16, 7, 15]) {\n"
       " y[b, o, i, j] = sum[r < 32, u < 4, v < 4](where((i + 1 - u) % 2 == 0 and (j + 1 - v) % 2 == 0,\n"
       "   x[b, r, (i + 1 - u) / 2, (j + 1 - v) / 2], 0.0) * w[r, o, u, v]) }",
       {},
       "",
       {"family=contraction,load=tma,store=deferred", "family=contraction,load=vectors,parts=2,split=workspace"}},
      {"TransposedWithTwoResults",
       "op f(x: bf16[2, 16, n], w: bf16[16, 8, 5], y: inout bf16[2, 8, 3 * n]) -> (z: f32[2, 8, 3 * n]) {\n"
       " let t[b < 2, o < 8, i < 3 * n] = sum[r < 16, u < 5](\n"
       "   where((i + 2 - u) % 3 == 0, x[b, r, (i + 2 - u) / 3], 0.0) * w[r, o, u])\n"
       " y[b, o, i] += t[b, o, i]\n z[b, o, i] = 2 * t[b, o, i] }",
       {{"n", {20, 7}}},
       "",
       product},
      {"NarrowGroupsOfOddImages",
       "op f(x: bf16[2, 16, 5, 7], w: bf16[16, 8, 3, 3]) -> (y: bf16[2, 16, 5, 7]) {\n"
       " y[b, o, i, j] = sum[r < 8, u < 3, v < 3](x[b, o / 8 * 8 + r, i + u - 1, j + v - 1] * w[o, r, u, v]) }",
       {},
       "",
       {"family=contraction,load=vectors"}},
      {"BetweenTwoDiagonals",
       "op f(a: f16[n, n], b: f16[n, n]) -> (y: f16[n, n]) { y[i, j] = sum[r < j - i + 1](a[i, i + r] * b[i + r, j]) }",
       {{"n", {72}}},
       "",
       product},
      {"TransposedWithDilationAsStride",
       "op f(x: bf16[2, 16, 4, 5], w: bf16[16, 8, 3, 2]) -> (y: bf16[2, 8, 9, 14]) {\n"
       " y[b, o, i, j] = sum[r < 16, u < 3, v < 2](where((i + 1 - 2 * u) % 2 == 0 and (j + 2 - 3 * v) % 3 == 0,\n"
       "   x[b, r, (i + 1 - 2 * u) / 2, (j + 2 - 3 * v) / 3] * w[r, o, u, v], 0.0)) }",
       {},
       "",
       {"1.family=contraction"}},
      {"ConvolutionWithinAPooling",
       "op f(x: bf16[2, 8, h, 9], w: bf16[8, 8, 3, 3]) -> (y: bf16[2, 8, h / 2, 4]) { y[b, o, i, j] = max[p < 3, q < "
       "2](\n"
       " sum[r < 8, u < 3, v < 3](x[b, r, 2 * i + p + u - 1, 2 * j + q + v] * w[o, r, u, v])) }",
       {{"h", {7, 2}}},
       "",
       {"1.family=contraction"}},
      {"ThreeMatrices",
       "op f(a: f16[8, 72], b: f16[72, 16], c: f16[16, 32]) -> (y: f16[8, 32]) {\n"
       " y[i, l] = sum[r < 72, j < 16](a[i, r] * b[r, j] * c[j, l]) }",
       {},
       "",
       {"1.family=contraction"}},
      {"DifferenceOfProducts",
       "op f(a: f16[16, 72], b: f16[16, 72]) -> (y: f16[16, 16]) {\n"
       " y[i, j] = sum[r < 72](a[i, r] * b[j, r] - b[i, r] * a[j, r]) }",
       {},
       "",
       product},
      {"StridedGradients",
       "op f(x: f16[2, 9, 8, 16], w: f16[16, 3, 3, 16]) -> (y: f16[2, 5, 4, 16]) {\n"
       " y[b, i, j, o] = sum[u < 3, v < 3, c < 16](x[b, 2 * i + u - 1, 2 * j + v - 1, c] * w[o, u, v, c]) }.grad",
       {},
       "",
       product},
  };
  return cases;
}

const std::vector<Case>& window_cases() {
  static const std::vector<Case> cases = {
      {"Depthwise",
       "op f(x: bf16[c, 9, 12], w: bf16[c, 5, 5]) -> (y: bf16[c, 9, 12]) {\n"
       " let whole[o < c, i < 13, j < 16] = sum[u < 5, v < 5](x[o, i + u - 4, j + v - 4] * w[o, u, v])\n"
       " y[o, i, j] = whole[o, i + 2, j + 2] }",
       {{"c", {3}}},
       "",
       {"family=columns,vector=4,unroll=2,depth=32,share=0,parts=1", "family=stencil,vector=4,unroll=2,depth=5"}},
      {"DepthwiseGradient",
       "op f(x: bf16[b, 2, 7, 12], w: bf16[2, 3, 3]) -> (y: bf16[b, 2, 7, 12]) {\n"
       " y[n, o, i, j] = sum[u < 3, v < 3](x[n, o, i + u - 1, j + v - 1] * w[o, u, v]) }.grad",
       {{"b", {3, 1}}},
       "",
       {"family=stencil,vector=8,unroll=2,depth=9,2.run=8"}},
      {"ChannelsLastGradient",
       "op f(x: f16[2, 15, 14, 4], w: f16[4, 3, 2]) -> (y: f16[2, 8, 7, 4]) {\n"
       " y[n, i, j, o] = sum[u < 3, v < 2](x[n, 2 * i + u - 1, 2 * j + v, o] * w[o, u, v]) }.grad",
       {},
       "",
       {"family=stencil,vector=2,unroll=2,planes=2"}},
      {"LongFilter",
       "op f(x: f32[n], w: f32[k]) -> (y: f32[n]) { y[i] = sum[u < k](where(u <= i, x[i - u], 0.0) * w[u]) }",
       {{"n", {40, 36}}, {"k", {19, 3}}},
       "",
       {"family=stencil,vector=4,depth=8"}},
      {"OddRowsOfWavesAndPowers",
       "op f(x: f16[n, 3], e: f16[3], s: f16[n]) -> (y: f16[n, 3], z: f16[n, 3]) {\n"
       " y[i, j] = sin(x[i, j] * s[i]) + cos(100.0 * x[i, j])\n z[i, j] = pow(x[i, j], e[j]) }",
       {{"n", {203, 1}}},
       "",
       {"family=flat,vector=8,unroll=1"},
       {{"e", [](int64_t position, double) { return std::array{-3.0, 0.75, 0.0}[position]; }},
        {"x",
         [](int64_t position, double drawn) {
           constexpr std::array<double, 7> kSpecial = {0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN};
           return position < 21 ? kSpecial[position / 3] : drawn;
         }}},
       {},
       {{"n", 10000}}},
      {"MaxPoolGradient",
       "op f(x: f32[c, 9, 8]) -> (y: f32[c, 5, 4]) { y[o, i, j] = max[u < 3, v < 3](x[o, 2 * i + u - 1, 2 * j + v - "
       "1]) }"
       ".grad",
       {{"c", {2}}},
       "",
       {"family=columns,depth=16,share=0,parts=1", "family=stencil,vector=2,unroll=2"},
       {{"x", [](int64_t, double drawn) { return std::round(2 * drawn); }}}},
  };
  return cases;
}

}  // namespace tilewright::test_support
