#include "tests/schedules/support/ranking_cases.h"

#include <cmath>

namespace tilewright::test_support {
namespace {

constexpr double kInf = INFINITY;

// Rows that are random, equal, ascending, descending, full of ties, and full of special values.
Edit awkward_rows(int64_t length) {
  return [=](int64_t at, double drawn) {
    constexpr double kSpecial[] = {-kInf, 0.0, NAN, -0.0, kInf, -kInf, 1e-40, -1e-40};
    const int64_t column = at % length;
    switch (at / length % 6) {
      case 0: return drawn;
      case 1: return column % 3 == 0 ? kSpecial[column / 3 % 8] : drawn;
      case 2: return -kInf;
      case 3: return static_cast<double>(column);
      case 4: return static_cast<double>(-column);
      default: return std::floor(drawn);
    }
  };
}

Edit in_turn(const std::vector<double>& values) {
  return [=](int64_t at, double) { return values[at % values.size()]; };
}

}  // namespace

const std::vector<Case>& ranking_cases() {
  static const std::vector<Case> cases = {
      {"TopOfLongRows",
       "op f(x: f32[m, n]) -> (ids: i32[m, k], top: f32[m, k]) {\n"
       " ids[i, r] = argmax[j < n](x[i, j], r)\n top[i, r] = max[j < n](x[i, j], r) }",
       {{"m", {6, 2, 1, 0}}, {"n", {5000, 7, 0, 40}}, {"k", {12, 12, 3, 0}}},
       "",
       {"fan=4,tile=512,threads=64", "fan=1,tile=512,threads=128"},
       {{"x", awkward_rows(5000)}}},
      {"Routing",
       "op f(x: bf16[t, 128]) -> (ids: i32[t, 8], w: f32[t, 8]) {\n"
       " let e[i < t, j < 128] = exp(x[i, j] - max[q < 128](x[i, q]))\n"
       " let p[i < t, j < 128] = e[i, j] / sum[q < 128](e[i, q])\n ids[i, r] = argmax[j < 128](p[i, j], r)\n"
       " w[i, r] = max[j < 128](p[i, j], r) / sum[q < 8](max[j < 128](p[i, j], q)) }",
       {{"t", {9, 1}}},
       "",
       {"threads=1"}},
      {"PlaceFromACount",
       "op f(x: f16[m, n], u: f32[m]) -> (y: i32[m]) {\n let top[i < m, r < 6] = max[j < n](x[i, j], r)\n"
       " let pick[i < m] = sum[r < 5](top[i, r] - top[i, 5] > 0.01 * u[i])\n y[i] = argmax[j < n](x[i, j], pick[i]) }",
       {{"m", {4}}, {"n", {200}}}},
      {"SortOfDoublesInPlace",
       "op f(x: inout f64[m, n]) -> (at: i64[m, n]) {\n"
       " at[i, r] = argmin[j < n](x[i, j], r)\n x[i, r] = min[j < n](x[i, j], r) }",
       {{"m", {6}}, {"n", {100, 33, 1}}},
       "",
       {},
       {{"x", awkward_rows(100)}}},
      {"SortOfHalves",
       "op f(x: f16[m, 72], z: bf16[m, 72]) -> (at: i32[m, 72], y: i32[m, 72]) {\n"
       " at[i, r] = argmin[j < 72](x[i, j], r)\n y[i, r] = argmax[j < 72](z[i, j], r) }",
       {{"m", {7}}},
       "",
       {},
       {{"x",
         [](int64_t at, double drawn) {
           return at < 6 * 72 ? awkward_rows(72)(at, drawn) : at % 2 == 0 ? drawn * 0x1p-22 : 65504.0 - 32 * (at % 5);
         }},
        {"z", awkward_rows(72)}}},
      {"LongSort",
       "op f(x: f16[n]) -> (at: i32[n]) { at[r] = argmax[j < n](x[j], r) }",
       {{"n", {8500, 600}}},
       "",
       {"1.threads=256,1.tile=512,1.radix=4"}},
      {"IntegersAndBooleans",
       "op f(a: i64[n], b: bool[n, c]) -> (y: i64[3], z: i32[5, c]) {\n"
       " y[r] = max[j < n](a[j], r)\n z[r, q] = argmax[j < n](b[j, q], r) }",
       {{"n", {40, 2}}, {"c", {3}}},
       "",
       {},
       {{"a", in_turn({-0x1p63, 5, 0x1p62, -0x1p63, 0x1p32, 5, -7})}}},
      {"PlacesAndBoundsFromData",
       "op f(x: f32[m, 40], length: i32[m], at: i32[m]) -> (y: i32[m]) {\n"
       " y[i] = argmin[j < length[i]](x[i, j], at[i]) }",
       {{"m", {35}}},
       "",
       {},
       {{"length", in_turn({40, 17, 0, -3, 90})}, {"at", in_turn({0, 16, 39, 40, -1, 60, 89})}}},
      {"BoundsFromIndices",
       "op f(x: i8[n], w: f32[n]) -> (y: f32[n]) { y[i] = sum[r < 3](w[argmin[j < i + 1](x[j], r)]) }",
       {{"n", {50, 2}}}},
      {"RaggedRows",
       "op f(x: f32[n], start: i32[m], length: i32[m]) -> (y: i32[m, 4]) {\n"
       " y[i, r] = argmax[j < length[i]](x[start[i] + j], r) }",
       {{"m", {12}}, {"n", {60}}},
       "",
       {},
       {{"x", awkward_rows(10)}, {"start", in_turn({0, 10, 18, 50, -2, 20})}, {"length", in_turn({10, 30, 5, 0, 3})}}},
      {"MedianOfWindows",
       "op f(x: u8[h, w]) -> (y: u8[h, w]) { y[i, j] = max[a < 3, b < 3](x[i + a - 1, j + b - 1], 4) }",
       {{"h", {5}}, {"w", {19}}}},
      {"NestedAndInALoop",
       "op f(x: f32[g, 5], s: inout i32[6]) -> (y: i32[2]) {\n"
       " y[r] = argmax[q < g](max[j < 5](x[q, j], 0) + max[j < 5](x[q, j], 1), r)\n"
       " for i < 6: s[i] = s[i] + min[j < 6](s[j], i % 3) }",
       {{"g", {7}}}},
      {"Gradient",
       "op f(x: f32[m, n]) -> (y: f32[m, 4]) { y[i, r] = max[j < n](x[i, j] * x[i, j], r) }.grad",
       {{"m", {3}}, {"n", {30, 2}}}},
  };
  return cases;
}

}  // namespace tilewright::test_support
