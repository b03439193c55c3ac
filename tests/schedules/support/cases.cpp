#include "tests/schedules/support/cases.h"

namespace tilewright::test_support {

const std::vector<Case>& general_cases() {
  static const std::vector<Case> cases = {
      {"Pointwise", "silu_and_mul_masked", {{"m", {300, 1, 0, 37}}, {"n", {999}}}},
      {"PointwiseFloat", "silu_and_mul", {{"m", {64}}, {"n", {1024, 3, 1001}}}, "T=f32"},
      {"Broadcast", "op f(x: bf16[m, n], b: f32[n], s: bf16[m]) -> (y: bf16[m, n]) { y[i, j] = x[i, j] * s[i] + b[j] }", {{"m", {100, 7}}, {"n", {512, 24, 5}}}},
      {"Transpose", "op f(x: f16[m, n]) -> (y: f16[n, m]) { y[j, i] = x[i, j] }", {{"m", {256, 40}}, {"n", {136}}}, "", {"unroll=8,vector=8"}},
      {"Nibbles", "op f(x: f32[m, n], q: i4[m, n]) -> (y: u4[m, n]) { y[i, j] = i64(x[i, j] * 4.0) + q[i, j] }", {{"m", {9}}, {"n", {64, 33}}}},
      {"Softmax", "softmax", {{"m", {33, 1}}, {"n", {4096, 8, 1001}}}, "T=bf16", {"family=rows,parts=3,cache=1", "family=columns,share=1", "family=rows,parts=16"}},
      {"LongRows", "layer_norm", {{"m", {3}}, {"n", {65536}}}, "T=bf16", {"family=rows,parts=8,cache=2"}},
      {"ShortRows", "rms_norm", {{"m", {1000, 3}}, {"n", {24}}}},
      {"ResidualInPlace",
       "op f(x: inout f16[m, n], r: inout f16[m, n]) {\n r[i, j] = r[i, j] + x[i, j]\n let s[i < m] = sum[j < n](r[i, j] * r[i, j])\n x[i, j] = r[i, j] * rsqrt(s[i] / n + 1e-6) }",
       {{"m", {19}}, {"n", {2048}}}},
      {"Columns", "op f(x: f16[m, n]) -> (s: f32[n], a: i64[n]) {\n s[j] = sum[i < m](x[i, j])\n a[j] = argmin[i < m](x[i, j]) }", {{"m", {3000, 1, 77}}, {"n", {264}}}, "", {"family=columns,share=1,parts=4"}},
      {"Everything", "op f(x: f32[m, n]) -> (s: f32[], a: i64[]) {\n s[] = sum[i < m, j < n](x[i, j])\n a[] = argmax[i < m, j < n](x[i, j]) }", {{"m", {700, 1}}, {"n", {1001}}}},
      {"Triangle", "op f(x: f32[n, n]) -> (y: f32[n, n]) { y[i, j] = where(j <= i, exp(x[i, j]) / sum[r < i + 1](exp(x[i, r])), 0.0) }", {{"n", {200, 1, 33}}}},
      {"Convolution", "op f(x: f32[c, n], w: f32[c, 3]) -> (y: f32[n - 2]) { y[i] = sum[a < c, b < 3](x[a, i + b] * w[a, b]) }", {{"c", {5}}, {"n", {1000, 2}}}},
      {"FloatProduct", "matmul", {{"m", {70, 1}}, {"k", {129, 3}}, {"n", {96}}}, "T=f32"},
      {"Codebook", "codebook_argmax_embed", {{"c", {8}}, {"v", {1026}}, {"h", {128}}}, "", {"layout=block"}},
      {"FewGroups", "segment_sum", {{"n", {500, 0, 3}}, {"f", {600}}, {"g", {4}}}, "", {"family=masked,parts=4", "family=private", "family=sorted"}},
      {"ManyGroups", "segment_sum", {{"n", {20000, 300}}, {"f", {8}}, {"g", {3000, 2}}}, "T=f16", {"family=sorted,run=16"}},
      {"Gather", "segment_sum.grad", {{"n", {500}}, {"f", {70}}, {"g", {4}}}},
      {"Histogram", "op f(x: u8[n]) -> (h: i32[256]) { for i < n: h[x[i]] += 1 }", {{"n", {50000, 1}}}, "", {"family=atomic"}},
      {"LastWrite", "op f(x: f16[n, d], at: i32[n], t: inout f16[s, d]) { for i < n, j < d: t[at[i], j] = x[i, j] }", {{"n", {300}}, {"d", {64}}, {"s", {100}}}, "", {"family=last_write"}},
      {"DelayLine", "delay_line", {{"n", {1024, 1, 333}}}, "", {"family=jump,threads=1024", "family=jump,threads=1"}},
      {"RunningSum", "op f(x: f32[m, n]) -> (y: f32[m, n]) { for i < m, j < n: y[i, j] = y[i, j - 1] + x[i, j] }", {{"m", {3}}, {"n", {30000, 1, 161}}}, "", {"family=scan,threads=32,run=5", "family=scan,threads=1,run=64"}},
      {"GatedScan",
       "op f(a: f16[n, d], x: f16[n, d], cut: bool[n]) -> (h: f16[n, d]) {\n for i < n, j < d: h[n - 1 - i, j] = where(cut[i], 0.0, sigmoid(a[i, j]) * h[n - i, j]) + x[i, j] }",
       {{"n", {700}}, {"d", {24}}}, "", {"family=scan,threads=64", "family=scan,threads=1"}},
      {"Nonlinear", "op f(x: f32[n, d]) -> (h: f32[n, d]) { for i < n, j < d: h[i, j] = tanh(0.5 * h[i - 1, j] + x[i, j]) }", {{"n", {50}}, {"d", {300}}}},
      {"SoftmaxGradient", "softmax.grad", {{"m", {17}}, {"n", {640}}}},
      {"NormGradient", "layer_norm.grad", {{"m", {170}}, {"n", {256}}}, "T=f32"},
  };
  return cases;
}

const std::vector<Case>& product_cases() {
  static const std::vector<Case> cases = {
      {"Matmul", "matmul", {{"m", {300, 1, 0, 129}}, {"k", {1000}}, {"n", {776}}}, "",
       {"swap=1,tile_m=16,tile_n=64,parts=3,split=cluster,warm=2", "swap=0,tile_m=128,tile_n=256,warpgroups=2,store=tma,cluster_m=2",
        "swap=0,tile_m=256,tile_n=128,warpgroups=2,store=direct,cluster_n=2", "swap=1,tile_m=128,tile_n=128,parts=2,split=cluster,cluster_n=4",
        "swap=0,tile_m=192,tile_n=192,warpgroups=3,store=tma", "parts=5,split=workspace,tile_k=128,family=contraction"}},
      {"MatmulTransposed", "matmul_nk", {{"m", {2500, 5}}, {"k", {320, 8, 0}}, {"n", {2600}}}, "T=bf16",
       {"swap=0,tile_m=64,tile_n=64,store=tma,stages=2", "swap=1,tile_m=24,parts=8,split=cluster", "swap=0,tile_m=128,tile_n=160,store=shared"}},
      {"MatmulGradient", "matmul.grad", {{"m", {200}}, {"k", {136}}, {"n", {264}}}},
      {"OddSizes", "matmul", {{"m", {100}}, {"k", {1001}}, {"n", {999}}}, "", {"family=contraction"}},
      {"Bytes", "quant_matmul", {{"m", {260, 1, 17}}, {"k", {1096}}, {"n", {784}}}, "",
       {"tile_m=8,tile_n=64,overlap=0,parts=7,split=cluster", "tile_m=256,tile_n=128,warpgroups=2,overlap=1,store=direct,cluster_n=2",
        "tile_m=128,tile_n=256,warpgroups=2,overlap=1,tile_k=128,parts=2", "tile_m=64,tile_n=192,warpgroups=3,warm=1"}},
      {"BytesBrain", "quant_matmul", {{"m", {33}}, {"k", {512}}, {"n", {256}}}, "T=bf16"},
      {"BytesTransposed", "quant_matmul_nk", {{"m", {70, 1}}, {"k", {1040}}, {"n", {333}}}, "", {"tile_k=64,overlap=1", "tile_k=256,overlap=0"}},
      {"Nibbles", "int4_matmul", {{"m", {70, 1}}, {"k", {1100 + 4}}, {"n", {544}}}, "",
       {"tile_n=64,tile_k=64", "tile_n=256,warpgroups=2,tile_k=256", "tile_n=128,warpgroups=2,tile_k=128"}},
      {"NibblesTransposed", "int4_matmul_nk", {{"m", {16}}, {"k", {1024}}, {"n", {200}}}, "T=bf16", {"tile_k=64", "tile_k=256"}},
      {"ZeroPoints",
       "op f<T = f16>(x: T[m, k], w: const u4[k, n], z: const u4[k / 32, n], s: const T[k / 32, n]) -> (y: T[m, n]) {\n y[i, j] = sum[r < k](x[i, r] * ((w[r, j] - z[r / 32, j]) * s[r / 32, j])) }",
       {{"m", {40}}, {"k", {512}}, {"n", {256}}}},
      {"FloatScales",
       "op f(x: bf16[m, k], w: const u8[n, k], z: const f32[n], s: const f32[n, k / 64]) -> (y: f32[m, n]) {\n y[i, j] = sum[r < k](x[i, r] * (f32(w[j, r]) - z[j]) * s[j, r / 64]) }",
       {{"m", {40}}, {"k", {512}}, {"n", {192}}}},
      {"Gated",
       "op f(x: f16[m, k], a: const f16[k, n], b: const f16[k, n]) -> (y: f16[m, n]) {\n let g[i < m, j < n] = sum[r < k](x[i, r] * a[r, j])\n y[i, j] = g[i, j] * sigmoid(g[i, j]) * sum[r < k](x[i, r] * b[r, j]) }",
       {{"m", {130, 16}}, {"k", {512}}, {"n", {384}}}, "", {"swap=1,parts=2,split=cluster", "swap=0,store=tma", "parts=2,split=workspace"}},
      {"Epilogue",
       "op f(x: f16[b, m, k], w: f16[b, n, k], bias: f32[n], y: inout f16[b, m, n]) {\n y[a, i, j] = max(sum[r < k](x[a, i, r] * w[a, j, r]) + bias[j], 0.0) + y[a, i, j] }",
       {{"b", {3}}, {"m", {100}}, {"k", {64}}, {"n", {136}}}, "", {"store=tma", "store=direct,swap=1"}},
      {"Experts", "op f(x: f16[b, m, k], w: const f16[e, k, n], pick: i32[b]) -> (y: f16[b, m, n]) { y[a, i, j] = sum[r < k](x[a, i, r] * w[pick[a], r, j]) }",
       {{"b", {5}}, {"m", {9}}, {"k", {256}}, {"n", {128}}, {"e", {3}}}, "", {"family=contraction"}},
      {"Attention",
       "op f(q: f16[h, n, d], k: f16[h, n, d], v: f16[h, n, d]) -> (o: f16[h, n, d]) {\n let s[a < h, i < n, j < n] = sum[r < d](q[a, i, r] * k[a, j, r]) * 0.125\n"
       " let e[a < h, i < n, j < n] = exp(s[a, i, j] - max[r < n](s[a, i, r]))\n o[a, i, c] = sum[j < n](e[a, i, j] * v[a, j, c]) / sum[j < n](e[a, i, j]) }",
       {{"h", {2}}, {"n", {136}}, {"d", {64}}}},
  };
  return cases;
}

}  // namespace tilewright::test_support
