#include "tests/schedules/support/step_cases.h"

namespace tilewright::test_support {
namespace {

// Many repeat, and some are out of range at either end.
double clashing_slot(int64_t position, double /*drawn*/) { return static_cast<double>(position * position % 23 - 2); }

Case scatter(std::string name, std::string source, std::map<std::string, std::vector<int64_t>> sizes) {
  return {.name = std::move(name),
          .source = std::move(source),
          .sizes = std::move(sizes),
          .edits = {{"slot", clashing_slot}}};
}

Case attention_step(std::string name, int64_t most_tokens) {
  Case example =
      scatter(std::move(name), "qknorm_rope_append",
              {{"t", {19, 1, 0}}, {"hq", {4}}, {"hk", {2}}, {"d", {32}}, {"maxpos", {9}}, {"pages", {4}}, {"ps", {4}}});
  example.range_ends = {{"t", most_tokens}};
  return example;
}

}  // namespace

const std::vector<Case>& call_cases() {
  static const std::vector<Case> cases = {
      {"PartialRope", "rope", {{"t", {5}}, {"h", {3}}, {"d", {24}}, {"p", {7}}, {"r", {16}}}},
      {"AddAndNorm", "add_rms_norm", {{"m", {5}}, {"n", {136}}}},
      {"AddAndNormGradient", "add_layer_norm.grad", {{"m", {5}}, {"n", {40}}}, "T=bf16"},
      {"Route", "route", {{"t", {5}}, {"e", {24}}, {"k", {3}}}, "R=0"},
      {"Sample", "sample", {{"b", {6}}, {"v", {300}}}, "K=8"},
      {"Layers",
       R"(op f(x: f16[m, k], g: f16[k], w: f16[2 * n, k], group: i32[m]) -> (y: f16[3, n]) {
            let h = matmul_nk(rms_norm(x, g, 1e-5), w)
            let gate[i < m, j < n] = h[i, j]
            let up[i < m, j < n] = h[i, n + j]
            y = segment_sum(silu_and_mul(gate, up, T = f16), group)
          })",
       {{"m", {9}}, {"k", {64}}, {"n", {16}}}},
  };
  return cases;
}

const std::vector<Case>& scatter_cases() {
  static const std::vector<Case> cases = {
      attention_step("Decoding", 19),
      attention_step("Prefill", 4096),
      scatter("FlatRows",
              R"(op f(x: f16[t, 3, 16], g: f16[16], slot: i32[t], c: inout f16[s, 3, 16]) {
                   let flat[r < t * 3, j < 16] = x[r / 3, r % 3, j]
                   let h = rms_norm(flat, g, 1e-5)
                   for i < t, e < 3, j < 16: c[slot[i], e, j] = h[i * 3 + e, j]
                 })",
              {{"t", {14, 3}}, {"s", {16}}}),
      // The second loop may share the first one's launch, and the third overwrites both.
      scatter("OneTarget",
              R"(op f(x: f32[b, t, 8], slot: i32[b, t], c: inout f32[2, s, 16]) {
                   for a < b, i < t, h < 2, j < 8: c[0, slot[a, i], h * 8 + j] = x[a, i, j] + h
                   for a < b, i < t, h < 2, j < 8: c[1, slot[a, i], h * 8 + j] = x[a, i, j] - h
                   for a < b, i < t, h < 2, j < 4: c[h, slot[a, i] + 1, j] = x[a, i, j]
                 })",
              {{"b", {3}}, {"t", {7}}, {"s", {16}}}),
      scatter("ReadsAroundTheWrite",
              R"(op f(x: f32[t, d], slot: inout i32[t], c: inout f32[s, d]) -> (old: f32[t], new: f32[t, d]) {
                   old[i] = sum[j < d](c[slot[i], j] * x[i, j])
                   for i < t, j < d: c[slot[i], j] = x[i, j] * old[i]
                   new[i, j] = c[slot[i], j]
                   slot[i] = slot[i] + 1
                 })",
              {{"t", {30}}, {"d", {8}}, {"s", {16}}}),
      scatter("NeverClashing",
              R"(op f(k: f16[b, d], v: f16[b, d], slot: i32[b], kc: inout f16[b, s, d], vc: inout f16[b, s, d]) {
                   for a < b, j < d: kc[a, slot[a], j] = k[a, j]
                   for a < b, j < d: vc[a, slot[a], j] = v[a, j]
                 })",
              {{"b", {9}}, {"d", {24}}, {"s", {16}}}),
      // On a GPU the sums of squares are a preamble, and the loops join the epilogue.
      {.name = "AfterAProduct",
       .source = R"(op f(x: bf16[b, 320], w: const bf16[96, 320], slot: i32[b], c: inout bf16[b, 2, 16, 32]) {
            let scale[i < b] = rsqrt(sum[r < 320](x[i, r] * x[i, r]) + 1.0)
            let even[i < b, j < 48] = sum[r < 320](x[i, r] * w[j, r]) * scale[i]
            let odd[i < b, j < 48] = sum[r < 320](x[i, r] * w[j + 48, r]) * scale[i]
            for i < b, j < 48: c[i, j / 16 - 1, slot[i], j % 16 * 2] = even[i, j] - odd[i, j]
            for i < b, j < 48: c[i, j / 16 - 1, slot[i], j % 16 * 2 + 1] = even[i, j] + odd[i, j]
          })",
       .sizes = {{"b", {7, 1}}},
       .configs = {"swap=1,parts=1,store=direct,warm=1"},
       .edits = {{"slot", clashing_slot}}},
      scatter("WithinRows",
              "op f(x: f32[m, n], slot: i32[m, n], y: inout i8[m, s]) { for i < m, j < n: y[i, slot[i, j]] = i64(x[i, "
              "j] * 99) }",
              {{"m", {3}}, {"n", {37, 2}}, {"s", {16}}}),
  };
  return cases;
}

const std::vector<Case>& operand_cases() {
  static const std::vector<Case> cases = {
      {.name = "ActivationGradient",
       .source = R"(op f(x: f16[b, 9, 32], w: f16[n, 32], bias: f16[n]) -> (y: f16[b, 9, n]) {
            let h[a < b, i < 9, j < n] = sum[r < 32](x[a, i, r] * w[j, r]) + bias[j]
            y[a, i, j] = 0.5 * h[a, i, j] * (1 + erf(h[a, i, j] * 0.70710678))
          }.grad)",
       .sizes = {{"b", {3}}, {"n", {40, 21}}},
       .allows_gaps = false},
      {"GateGradient",
       R"(op f(x: bf16[m, 32], w: bf16[32, 32], bias: f32[32]) -> (y: bf16[m, 16]) {
            let h[i < m, j < 32] = bf16(sum[r < 32](x[i, r] * w[j, r]) + bias[j])
            y[i, j] = tanh(h[i, j]) * sigmoid(h[i, j + 16])
          }.grad)",
       {{"m", {19}}}},
      {.name = "NormedPatchesGradient",
       .source = R"(op f(x: bf16[m, 4, 16], w: bf16[16, 32]) -> (y: bf16[m, 2, 16]) {
            let patch[i < m, p < 2, j < 32] = where(j < 16, x[i, 2 * p, j], x[i, 2 * p + 1, j - 16])
            let scale[i < m, p < 2] = rsqrt(sum[j < 32](patch[i, p, j] * patch[i, p, j]) + 1)
            let h[i < m, p < 2, j < 32] = bf16(tanh(patch[i, p, j] * scale[i, p]))
            y[i, p, o] = sum[j < 32](h[i, p, j] * w[o, j])
          }.grad)",
       .sizes = {{"m", {9}}},
       .allows_gaps = false},
      {"ActivationWrittenOut",
       R"(op f(x: f16[m, 32], w: f16[32, 24], v: f16[24, 16]) -> (y: f16[m, 16]) {
            let h[i < m, j < 24] = sum[r < 32](x[i, r] * w[r, j])
            y[i, j] = sum[r < 24](h[i, r] * sigmoid(h[i, r]) * v[r, j])
          })",
       {{"m", {19}}}},
      {"JoinedInputsGradient",
       R"(op f(a: bf16[m, 16], b: bf16[m, 16], w: bf16[32, 16]) -> (y: bf16[m, 16]) {
            let both[i < m, j < 32] = bf16(where(j < 16, a[i, j], b[i, j - 16]))
            y[i, j] = tanh(sum[r < 32](both[i, r] * w[r, j]))
          }.grad)",
       {{"m", {19}}}},
      {"ThreeLayersGradient",
       R"(op f(x: bf16[m, 16], w: bf16[16, 16], b: bf16[16], v: bf16[16, 16], u: bf16[16, 16]) -> (y: bf16[m, 16]) {
            let h[i < m, j < 16] = tanh(sum[r < 16](x[i, r] * w[j, r]) + b[j])
            let g[i < m, j < 16] = sum[r < 16](h[i, r] * v[j, r])
            y[i, j] = sum[r < 16](g[i, r] * sigmoid(g[i, r]) * u[j, r])
          }.grad)",
       {{"m", {19}}}},
      {"Einsum",
       R"(op f(x: bf16[2, 2, 24, 64], w: bf16[2, 64, 32]) -> (y: bf16[2, 24, 32]) {
            let flat[i < 48, j < 32] = sum[r < 128](x[i / 24, r % 2, i % 24, r / 2] * w[r % 2, r / 2, j])
            y[a, i, j] = flat[a * 24 + i, j]
          })"},
  };
  return cases;
}

}  // namespace tilewright::test_support
