#include "tests/schedules/support/unpacking_cases.h"

namespace tilewright::test_support {
namespace {

// The product of `x` with `weight`, which is an expression of r and j.
std::string product_with(const std::string& parameters, const std::string& weight, const std::string& lets = "") {
  return "op f<T = f16>(x: T[m, k], " + parameters + ") -> (y: T[m, n]) {\n" + lets +
         "\n y[i, j] = sum[r < k](x[i, r] * (" + weight + ")) }";
}

// The rows of one warpgroup, of one with two fragments a warp, and of two.
constexpr const char* kNarrow = "family=contraction,tile_m=16,tile_n=64,warpgroups=1,tile_k=64,split=stream";
constexpr const char* kTall = "family=contraction,tile_m=16,tile_n=128,warpgroups=1,tile_k=128,parts=2,split=cluster";
constexpr const char* kDeep = "family=contraction,tile_m=16,tile_n=128,warpgroups=2,tile_k=256,overlap=1,parts=1";

}  // namespace

const std::vector<Case>& unpacking_cases() {
  using Sizes = std::map<std::string, std::vector<int64_t>>;
  const Sizes even = {{"m", {9}}, {"k", {512}}, {"n", {128}}};
  const Sizes ragged = {{"m", {9}}, {"k", {328}}, {"n", {160}}};
  const Sizes deep = {{"m", {3}}, {"k", {1024}}, {"n", {136}}};
  const Edit some_stray = [](int64_t at, double drawn) { return at % 50 == 0 ? static_cast<double>(at - 100) : drawn; };
  const Edit some_large = [](int64_t at, double drawn) {
    return at % 997 == 0 ? static_cast<double>(128 + at % 101) : drawn;
  };
  static const std::vector<Case> cases = {
      {"Gptq", "gptq_linear", ragged, "", {kDeep, kTall}},
      {"GptqByDivision",
       product_with("w: const i32[k / 8, n], z: const i32[k / 32, n / 8], s: const T[k / 32, n]",
                    "T(w[r / 8, j] / shift[r % 8] % 16 - (z[r / 32, j / 8] / shift[j % 8] + 1) % 16) * s[r / 32, j]",
                    "let shift[a < 8] = prod[c < a](16)"),
       even,
       "T=bf16",
       {kNarrow}},
      {"GptqActivationOrder",
       "gptq_act_order_linear",
       {{"m", {9}}, {"k", {328}}, {"n", {160}}, {"g", {3}}},
       "",
       {kNarrow},
       {{"g_idx", some_stray}}},
      {"Awq", "awq_linear", ragged, "G=64", {kNarrow, kTall}},
      {"CompressedTensors", "compressed_int4_zero_linear", deep, "", {kNarrow, kDeep}},
      {"Mxfp4", "mxfp4_linear", deep, "", {kTall, kNarrow}, {{"scales", some_large}}, {}, {}, false},
      {"Mxfp4Spelled",
       product_with(
           "w: const u8[n, k / 32, 16], s: const u8[n, k / 32]",
           "pow(2.0, s[j, r / 32] - 127) * where(c[j, r] >= 8, -1.0, 1.0) * size[c[j, r] % 8]",
           "let c[j < n, r < k] = where(r % 2 == 0, w[j, r / 32, r % 32 / 2] & 15, w[j, r / 32, r % 32 / 2] >> 4)\n"
           "let size[a < 8] = where(a < 4, a * 0.5, where(a < 7, a - 2.0, 6.0))"),
       even,
       "",
       {kDeep},
       {},
       {},
       {},
       false},
      {"Fp8Blocks", "fp8_block_linear", {{"m", {9}}, {"k", {496}}, {"n", {200}}}, "", {kNarrow}},
      {"Fp8Columns", "fp8_quant_matmul", ragged, "", {kTall}},
      {"Nvfp4",
       product_with("w: const f4e2m1[k, n], s: const f8e4m3[k / 16, n], whole: f32", "w[r, j] * s[r / 16, j] * whole"),
       even,
       "",
       {kNarrow}},
      {"TableHighNibbleFirst",
       product_with("w: const u8[n, k / 2], table: const f32[16], s: const f32[n, k / 64]",
                    "table[w[j, r / 2] >> 4 - r % 2 * 4 & 15] * s[j, r / 64]"),
       even,
       "",
       {kDeep}},
      {"HalvesOfBlocks",
       product_with("w: const u8[n, k / 2], s: const T[n, k / 32]",
                    "((w[j, r / 32 * 16 + r % 16] >> r / 16 % 2 * 4 & 15) - 8) * s[j, r / 32]"),
       even,
       "",
       {kNarrow}},
      {"SignedPairsOfBits",
       product_with("w: const i16[k, n / 8]", "w[r, j / 8] << 62 - j % 8 * 2 >> 62"),
       even,
       "T=bf16",
       {kDeep}},
      {"ShuffledNibbles",
       product_with("w: const u32[k / 8, n]", "((w[r / 8, j] >> r * 3 % 8 * 4 & 15) ^ 8) - 8"),
       even,
       "",
       {kNarrow}},
      {"PackedAcrossRows", product_with("w: const u8[n / 2, k]", "w[j / 2, r] >> j % 2 * 4 & 7"), even, "", {kNarrow}},
      {"BytesOfTwoTerms",
       product_with("w: const u8[k / 2, n], s: const T[k / 128, n / 16]",
                    "((w[r / 2, j] >> r % 2 * 4 & 15) - 7.5) * s[r / 128, j / 16]"),
       even,
       "",
       {kNarrow}},
  };
  return cases;
}

}  // namespace tilewright::test_support
