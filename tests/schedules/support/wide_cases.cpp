#include "tests/schedules/support/wide_cases.h"

#include <fmt/format.h>

#include <bit>
#include <cstdint>

namespace tilewright::test_support {
namespace {

// `f32` as a rounding changes nothing.
struct Precision {
  const char* name;
  const char* type;
  const char* rounding;
};

constexpr Precision kF32 = {"F32", "f32", "f32"};
constexpr Precision kTf32 = {"Tf32", "f32", "tf32"};
constexpr Precision kF64 = {"F64", "f64", "f64"};

// Every second value lies halfway between two of TF32.
double with_ties(int64_t position, double drawn) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(drawn));
  return position % 2 == 0 ? std::bit_cast<float>(bits >> 13 << 13 | 1 << 12) : drawn;
}

// The two letters say which axis is the last of each operand.
Case plain(const Precision& precision, const std::string& last_axes, std::vector<std::string> configs) {
  const bool x_along_k = last_axes[0] == 'K';
  const bool w_along_k = last_axes[1] == 'K';
  for (std::string& config : configs) config = "family=contraction," + config;
  return {precision.name + last_axes,
          fmt::format(
              "op f(x: {0}[{2}], w: {0}[{3}]) -> (y: {0}[m, n]) {{ y[i, j] = sum[r < k]({1}(x[{4}]) * {1}(w[{5}])) }}",
              precision.type, precision.rounding, x_along_k ? "m, k" : "k, m", w_along_k ? "n, k" : "k, n",
              x_along_k ? "i, r" : "r, i", w_along_k ? "j, r" : "r, j"),
          {{"m", {140}}, {"n", {132}}, {"k", {44}}},
          "",
          configs,
          {{"x", with_ties}, {"w", with_ties}}};
}

// Two products with a common operand, batches, odd rows, an epilogue and a 16-bit result.
Case gated(const Precision& precision, const std::string& config) {
  return {fmt::format("{}Gated", precision.name),
          fmt::format(R"(op f(x: {0}[b, m, k], gate: {0}[n, k], up: {0}[k, n], bias: {0}[n]) -> (y: bf16[b, m, n]) {{
                           let g[a < b, i < m, j < n] = sum[r < k]({1}(x[a, i, r]) * {1}(gate[j, r])) + bias[j]
                           y[a, i, j] = max(g[a, i, j], 0) * sum[r < k]({1}(x[a, i, r]) * {1}(up[r, j]) * 0.5) }})",
                      precision.type, precision.rounding),
          {{"b", {2}}, {"m", {19, 1}}, {"n", {37}}, {"k", {35}}},
          "",
          {"family=contraction," + config}};
}

Case convolution(const Precision& precision) {
  return {fmt::format("{}Convolution", precision.name),
          fmt::format(R"(op f(x: {0}[b, h, h, c], w: {0}[o, 3, 3, c]) -> (y: {0}[b, h, h, o]) {{
                           y[a, i, j, q] = sum[u < 3, v < 3, r < c]({1}(x[a, i + u - 1, j + v - 1, r]) * {1}(w[q, u, v, r])) }})",
                      precision.type, precision.rounding),
          {{"b", {2}}, {"h", {6}}, {"c", {32}}, {"o", {16}}},
          "",
          {"family=contraction,parts=1"},
          {{"x", with_ties}, {"w", with_ties}}};
}

}  // namespace

const std::vector<Case>& wide_cases() {
  static const std::vector<Case> cases = {
      plain(kF32, "KN",
            {"swap=0,tile_m=256,tile_n=128,warpgroups=2,tile_k=16,parts=1,store=direct",
             "swap=1,tile_m=32,tile_n=64,tile_k=32,parts=2,split=cluster"}),
      plain(kF32, "KK",
            {"swap=0,tile_m=128,tile_n=64,warpgroups=1,tile_k=32,parts=2,store=shared",
             "load=turned,swap=1,tile_m=64,tile_n=128,split=stream,cluster_m=2"}),
      plain(kF32, "MN", {"swap=1,tile_m=96,tile_n=64,parts=1,store=shared"}),
      plain(kF32, "MK", {"swap=0,tile_m=128,tile_n=128,warpgroups=2,parts=1,store=direct"}),
      gated(kF32, "tile_m=32,tile_n=64,parts=1"),
      plain(kTf32, "KK",
            {"swap=0,tile_m=128,tile_n=64,warpgroups=2,parts=1,store=direct", "swap=1,parts=2,split=cluster"}),
      plain(kTf32, "KN",
            {"swap=1,tile_m=64,tile_n=128,warpgroups=1,parts=1,store=direct",
             "tile_n=64,overlap=1,tile_k=32,split=stream"}),
      plain(kTf32, "MN", {"parts=1,store=shared"}),
      gated(kTf32, "parts=1"),
      plain(kF64, "KK",
            {"swap=0,tile_m=128,tile_n=128,warpgroups=2,tile_k=16,parts=1,store=direct",
             "swap=1,tile_m=16,tile_k=32,parts=2,split=cluster"}),
      plain(kF64, "MN", {"swap=1,tile_m=64,tile_n=64,parts=2,store=shared", "tile_m=64,tile_n=64,split=stream"}),
      gated(kF64, "parts=1"),
      {"F32OfBothHalves",
       "op f(x: f16[m, k], w: bf16[n, k]) -> (y: f32[m, n]) { y[i, j] = sum[r < k](x[i, r] * w[j, r]) }",
       {{"m", {40, 0}}, {"k", {33, 0}}, {"n", {20}}},
       "",
       {"family=contraction"}},
      {"F32GivenBesideHalves",
       "op f(x: f32[24, 24], w: bf16[24, 8]) -> (y: f32[24, 8]) { y[i, j] = sum[r < 24](x[i, r] * w[r, j]) }",
       {},
       "",
       {"family=contraction"}},
      convolution(kF32),
      convolution(kTf32),
      convolution(kF64),
  };
  return cases;
}

}  // namespace tilewright::test_support
