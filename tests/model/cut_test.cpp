#include "compiler/model/cut.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "compiler/ir/signature.h"
#include "compiler/load.h"
#include "compiler/one_plan.h"
#include "compiler/reference/compare.h"
#include "tests/compiler/helpers.h"
#include "tests/support/random_case.h"

namespace tilewright::model {
namespace {

using reference::HostTensor;
using testing::ElementsAre;
using testing::HasSubstr;

Problem problem_of(const std::string& text, std::vector<SizeRange> sizes = {}) {
  return {language::check(language::self_contained({"test.tw", text}), "model"), std::move(sizes), {90}};
}

const Piece& piece_of(const Cut& pieces, const plan::PieceCall& call) {
  return *std::ranges::find(pieces.pieces, call.piece, &Piece::name);
}

// The labels of the calls that run each time.
std::string labels_of(const Cut& pieces) {
  std::string labels;
  for (const plan::PieceCall& call : pieces.model.calls) {
    if (!call.prepares) labels += (labels.empty() ? "" : " ") + call.piece.substr(0, call.piece.find("__"));
  }
  return labels;
}

std::string texts_of(const Cut& pieces) {
  std::string texts;
  for (const Piece& piece : pieces.pieces) texts += piece.text;
  return texts;
}

// The model's parameters after the interpreter has run each call.
std::vector<HostTensor> run_pieces(const Cut& pieces, const reference::Arguments& arguments) {
  std::vector<HostTensor> parameters = arguments.tensors;
  std::vector<HostTensor> temporaries(pieces.model.temporaries.size());
  for (const plan::PieceCall& call : pieces.model.calls) {
    const ir::Operator op = checked(piece_of(pieces, call).text);
    const auto held = [&](int id) -> HostTensor& {
      const plan::Value& value = call.arguments.at(id);
      return (value.kind == plan::Value::Kind::Parameter ? parameters : temporaries).at(value.index);
    };
    const auto slice_of = [&](int id) { return call.slices.empty() ? -1 : call.slices.at(id); };
    const auto start_of = [&](int id) {
      return held(id).data() + (slice_of(id) < 0 ? 0 : slice_of(id) * held(id).byte_count() / held(id).shape()[0]);
    };
    reference::Arguments own;
    for (const plan::Formula& size : call.sizes) own.sizes.push_back(arguments.sizes.at(size.value));
    own.tensors.resize(ir::parameter_count(op));
    for (int id = 0; id < std::ssize(own.tensors); ++id) {
      if (op.tensors[id].role == ir::Role::InOut && !held(id).is_present())
        held(id) = HostTensor(op.tensors[id].type, ir::shape_at(op, id, own.sizes));
      if (op.tensors[id].role == ir::Role::Output || !held(id).is_present()) continue;
      own.tensors[id] = HostTensor::view(op.tensors[id].type, ir::shape_at(op, id, own.sizes), start_of(id));
      EXPECT_EQ(own.tensors[id].type(), held(id).type());
      if (slice_of(id) >= 0) continue;
      EXPECT_EQ(own.tensors[id].element_count(), held(id).element_count());
      if (call.arguments[id].kind == plan::Value::Kind::Parameter) EXPECT_EQ(own.tensors[id].shape(), held(id).shape());
    }
    const std::vector<HostTensor> results = reference::interpret(op, own);
    for (int id = 0; id < std::ssize(own.tensors); ++id) {
      if (!ir::is_written(op.tensors[id].role)) continue;
      held(id) = (slice_of(id) < 0 ? results[id] : held(id)).clone();
      if (slice_of(id) >= 0) std::copy_n(results[id].data(), results[id].byte_count(), start_of(id));
    }
  }
  return parameters;
}

void expect_within_bounds(const ir::Operator& op, const Cut& pieces, const reference::Arguments& arguments) {
  const std::vector<HostTensor> results = run_pieces(pieces, arguments);
  for (const reference::ExpectedTensor& expected : reference::expect(op, arguments)) {
    const reference::Comparison comparison = reference::compare(expected, results.at(expected.parameter));
    EXPECT_TRUE(comparison.passed()) << comparison.message << "\n" << texts_of(pieces);
  }
}

// The bounds of a deep model would let anything pass, so its relative error is limited too.
void expect_same(const Problem& problem, const std::vector<int64_t>& sizes, double tolerance,
                 const std::map<std::string, Values>& inputs = {}) {
  const Cut pieces = cut(problem);
  const reference::Arguments arguments = call_with(problem.op, sizes, inputs);
  const std::vector<HostTensor> results = run_pieces(pieces, arguments);
  const std::vector<HostTensor> wanted = reference::interpret(problem.op, arguments);
  for (size_t id = 0; id < wanted.size(); ++id) {
    if (!ir::is_written(problem.op.tensors[id].role)) continue;
    double error = 0;
    double length = 0;
    for (int64_t i = 0; i < wanted[id].element_count(); ++i) {
      error = std::hypot(error, results[id].real_at(i) - wanted[id].real_at(i));
      length = std::hypot(length, wanted[id].real_at(i));
    }
    EXPECT_LT(error, tolerance * length) << problem.op.tensors[id].name << "\n" << texts_of(pieces);
  }
}

std::string repeated(const std::string& part, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(part), i, i + 1);
  return text;
}

// A decoder with caches, written with calls. Its mask and its table of angles are shared by all layers.
std::string decoder(int layers, const std::string& type = "bf16") {
  return "op layer<T = " + type +
         R"(>(x: T[s, 32], mask: bool[s, 12], turn: T[s, 8], at: i32[], gain: T[32], wq: T[32, 32],
      wk: T[16, 32], wv: T[16, 32], wo: T[32, 32], gate: T[48, 32], up: T[48, 32], down: T[32, 48],
      keys: inout T[2, 12, 8], values: inout T[2, 12, 8]) -> (y: T[s, 32]) {
    let h = rms_norm(x, gain, 1e-5)
    let q = matmul_nk(h, wq)
    let k = matmul_nk(h, wk)
    let v = matmul_nk(h, wv)
    let turned[e < 4, i < s, c < 8] = T(q[i, e * 8 + c] * turn[i, c] + q[i, e * 8 + 7 - c])
    for e < 2, i < s, c < 8: keys[e, at[] + i, c] = k[i, e * 8 + c] * turn[i, c] + k[i, e * 8 + 7 - c]
    for e < 2, i < s, c < 8: values[e, at[] + i, c] = v[i, e * 8 + c]
    let z[e < 4, i < s, j < 12] = where(mask[i, j], sum[c < 8](turned[e, i, c] * keys[e / 2, j, c]), -inf)
    let peak[e < 4, i < s] = max[j < 12](z[e, i, j])
    let p[e < 4, i < s, j < 12] = exp(z[e, i, j] - peak[e, i])
    let share[e < 4, i < s] = 1.0 / sum[j < 12](p[e, i, j])
    let heads[e < 4, i < s, c < 8] = T(sum[j < 12](p[e, i, j] * values[e / 2, j, c]) * share[e, i])
    let flat[i < s, j < 32] = heads[j / 8, i, j % 8]
    let o = matmul_nk(flat, wo)
    let mixed[i < s, j < 32] = T(x[i, j] + o[i, j])
    let g = rms_norm(mixed, gain, 1e-5)
    let wide = silu_and_mul(matmul_nk(g, gate), matmul_nk(g, up))
    let narrow = matmul_nk(wide, down)
    y[i, j] = mixed[i, j] + narrow[i, j]
  }
  op model<T = )" +
         type + ">(x0: T[s, 32], at: inout i32[], " +
         repeated(
             "gain{0}: const T[32], wq{0}: const T[32, 32], wk{0}: const T[16, 32], wv{0}: const T[16, 32], "
             "wo{0}: const T[32, 32], gate{0}: const T[48, 32], up{0}: const T[48, 32], down{0}: const T[32, 48], "
             "keys{0}: inout T[2, 12, 8], values{0}: inout T[2, 12, 8], ",
             layers) +
         R"() -> (y: T[s, 32]) {
    let mask[i < s, j < 12] = j <= at[] + i
    let turn[i < s, c < 8] = T(cos(f32(at[] + i) / (c + 1)))
  )" +
         repeated(
             "let x{1} = layer(x{0}, mask, turn, at, gain{0}, wq{0}, wk{0}, wv{0}, wo{0}, gate{0}, up{0}, down{0}, "
             "keys{0}, values{0})\n",
             layers) +
         fmt::format("y[i, j] = x{}[i, j]\nat[] = at[] + s }}", layers);
}

constexpr const char* kResidualBlock = R"(
  fn norm(x, c, mean, variance, gain) = (x - mean[c]) * rsqrt(abs(variance[c]) + 1.0) * gain[c] + mean[c]
  op model(x: bf16[b, 3, 8, 8], f: const bf16[8, 3, 3, 3], g: const bf16[8, 8, 3, 3], h: const bf16[8, 8, 1, 1],
      d: const bf16[8, 1, 3, 3], mean: const bf16[8], variance: const bf16[8], gain: const bf16[8]) -> (y: bf16[b, 8, 4, 4]) {
    let stem[n < b, o < 8, i < 8, j < 8] = sum[c < 3, r < 3, s < 3](x[n, c, i + r - 1, j + s - 1] * f[o, c, r, s])
    let a[n < b, o < 8, i < 8, j < 8] = bf16(max(norm(stem[n, o, i, j], o, mean, variance, gain), 0.0))
    let long[n < b, o < 8, i < 4, j < 4] = sum[c < 8, r < 3, s < 3](a[n, c, 2 * i + r - 1, 2 * j + s - 1] * g[o, c, r, s])
    let short[n < b, o < 8, i < 4, j < 4] = sum[c < 8](a[n, c, 2 * i, 2 * j] * h[o, c, 0, 0])
    let both[n < b, o < 8, i < 4, j < 4] = bf16(bf16(long[n, o, i, j] * gain[o]) + bf16(short[n, o, i, j]))
    y[n, o, i, j] = sum[r < 3, s < 3](both[n, o, i + r - 1, j + s - 1] * d[o, 0, r, s])
  })";

TEST(Cut, ThePiecesOfADecoderEqualTheWhole) {
  expect_same(problem_of(decoder(2, "f32"), {{1, 8}}), {5}, 1e-5, {{"at", {3}}});
  expect_same(problem_of(decoder(2), {{1, 1}}), {1}, 1e-2, {{"at", {7}}});
}

TEST(Cut, ALayerIsItsLaunches) {
  const Cut pieces = cut(problem_of(decoder(2), {{1, 80}}));
  const std::string layer = "reduction product pointwise sweep product reduction product product ";
  EXPECT_EQ(labels_of(pieces), "pointwise " + layer + layer + "pointwise");
  // The mask is a formula in the sweep, whose result is a matrix for the next product.
  EXPECT_THAT(texts_of(pieces), HasSubstr("where(k <= x0[] + j, "));
  EXPECT_THAT(texts_of(pieces), HasSubstr("-> (y0: bf16[n0, 4, 8])"));
  EXPECT_THAT(texts_of(pieces), testing::Not(HasSubstr("% 8")));
  // Both caches are written by the loops that turn the queries.
  EXPECT_THAT(texts_of(pieces), HasSubstr("for i < 4, j < n0, k < 8: z1["));
  for (const plan::Temporary& temporary : pieces.model.temporaries) EXPECT_EQ(temporary.type, ElementType::BF16);
}

// One step of decoding, with joined weights, for `b` sequences. `turn` is RoPE on the head that starts at `at`.
std::string decoding_step(const std::string& turn, int width, const std::string& type = "bf16") {
  return fmt::format(R"(
    fn turn(p, i, at, c, cs) = {0}
    op model(x: {2}[b, 32], at: i32[b], cs: f32[b, {1}], gain: const {2}[32], qkv: const {2}[4 * {1}, 32],
        wide: const {2}[64, 32], keys: inout {2}[b, 1, 4, {1}], values: inout {2}[b, 1, 4, {1}])
        -> (y: {2}[b, 32], z: f32[b, 2]) {{
      let h = rms_norm(x, gain, 1e-5)
      let p = matmul_nk(h, qkv)
      let q[i < b, e < 2, c < {1}] = {2}(turn(p, i, e * {1}, c, cs))
      let k[i < b, c < {1}] = turn(p, i, 2 * {1}, c, cs)
      for i < b, c < {1}: keys[i, 0, at[i], c] = k[i, c]
      for i < b, c < {1}: values[i, 0, at[i], c] = p[i, 3 * {1} + c]
      z[i, e] = sum[c < {1}](q[i, e, c] * keys[i, 0, 1, c])
      let mean[i < b] = sum[j < 32](x[i, j] * x[i, j]) / 32
      let g[i < b, j < 32] = {2}(gain[j] * {2}(x[i, j] / sqrt(mean[i] + 1.0)))
      let halves = matmul_nk(g, wide)
      y[i, j] = halves[i, j] * sigmoid(halves[i, j]) * halves[i, j + 32]
    }})",
                     turn, width, type);
}

std::string turn_of_halves(int width) {
  return fmt::format("p[i, at + c] * cs[i, c] + where(c < {0}, -p[i, at + c + {0}], p[i, at + c - {0}])", width / 2);
}

TEST(Cut, WithFewRowsNormsAndRopeJoinTheProducts) {
  const std::string neighbours = "p[i, at + c] * cs[i, c] + where(c % 2 == 0, -p[i, at + c + 1], p[i, at + c - 1])";
  for (const auto& [turn, width] : {std::pair(turn_of_halves(8), 8), {turn_of_halves(128), 128}, {neighbours, 8}}) {
    for (const int rows : {1, 3}) {
      const Problem problem = problem_of(decoding_step(turn, width), {{1, rows}});
      expect_same(problem, {rows}, 1.5e-2, {{"at", Values(rows, 1)}});
      const Cut pieces = cut(problem);
      SCOPED_TRACE(texts_of(pieces));
      EXPECT_EQ(std::ranges::count(labels_of(pieces), ' '), 3) << labels_of(pieces);
      EXPECT_THAT(labels_of(pieces), testing::StartsWith("pointwise product"));
      EXPECT_EQ(std::ranges::any_of(pieces.pieces, &Piece::prepares), width < 128) << "whole tiles load in place";
    }
  }
}

TEST(Cut, NormsAndRopeKeepTheirLaunchesWhereFusingWouldCostOrOverflow) {
  const auto labels = [](const std::string& turn, const std::string& type, int rows) {
    return labels_of(cut(problem_of(decoding_step(turn, 8, type), {{1, rows}})));
  };
  EXPECT_THAT(labels(turn_of_halves(8), "bf16", 512), testing::StartsWith("reduction product pointwise"));
  EXPECT_THAT(labels(turn_of_halves(8), "f16", 1), testing::StartsWith("reduction product"));
  // It reads the next head.
  const std::string stray = "p[i, at + c] + p[i, at + c + 4]";
  EXPECT_THAT(labels(stray, "bf16", 1), testing::StartsWith("pointwise product pointwise"));
  expect_same(problem_of(decoding_step(stray, 8), {{2, 2}}), {2}, 1.5e-2, {{"at", {1, 3}}});
}

TEST(Cut, ABatchOfSingleTokensIsTheRowsOfOneProduct) {
  const Cut pieces = cut(problem_of(R"(
    op model(x: f16[4, 16], w: const f16[8, 16]) -> (y: f16[4, 1, 8]) {
      let h[i < 4, j < 16] = f16(tanh(x[i, j]))
      y[i, t, j] = sum[r < 16](h[i, r] * w[j, r])
    })"));
  EXPECT_THAT(texts_of(pieces), HasSubstr("(x0[i, l] * w0[k, l])"));
}

TEST(Cut, RowsThatNothingReadsAreNotComputed) {
  const std::string text = R"(
    op model(x: f32[s, 4], w: const f32[4, 4]) -> (y: f32[4]) {
      let mixed[i < s, j < 4] = sum[r < i + 1](x[r, j])
      let h = matmul_nk(mixed, w)
      y[j] = h[s - 1, j] + mixed[s - 1, j]
    })";
  expect_same(problem_of(text, {{1, 128}}), {9}, 1e-5);
  const Cut pieces = cut(problem_of(text, {{1, 128}}));
  ASSERT_EQ(pieces.model.temporaries.size(), 1);
  EXPECT_EQ(pieces.model.temporaries[0].shape.size(), 1);
  EXPECT_EQ(cut(problem_of(text, {{0, 128}})).model.temporaries.at(0).shape.size(), 2) << "there may be no last row";
  const std::string first_of_nothing = R"(
    op model(x: f32[s, 4], w: const f32[4, 4]) -> (y: f32[4]) {
      let best[i < s, j < 4] = argmax[r < i](x[r, j])
      let h[i < s, j < 4] = sum[r < 4](x[best[i, r], r] * w[j, r])
      y[j] = h[0, j]
    })";
  expect_same(problem_of(first_of_nothing, {{128, 128}}), {128}, 1e-5);
}

TEST(Cut, EqualLayersGiveEqualPieces) {
  const Cut few = cut(problem_of(decoder(2), {{1, 80}}));
  const Cut many = cut(problem_of(decoder(9), {{1, 80}}));
  EXPECT_EQ(texts_of(few), texts_of(many));
  for (const Piece& piece : many.pieces) {
    EXPECT_TRUE(plan::is_piece_name(piece.name));
    EXPECT_EQ(piece.sizes.size(), piece.prepares ? 0 : 1);
    for (const SizeRange& range : piece.sizes) EXPECT_EQ(range.max, 80);
  }
  EXPECT_EQ(std::ranges::count(many.model.calls, true, &plan::PieceCall::prepares), 9);
}

TEST(Cut, LayersOfStackedTensorsAreEqualToo) {
  const Problem problem = problem_of(
      "op model(x0: f32[4, 8], w: const f32[layers, 8, 8], past: inout f32[layers, 4, 8]) -> (y: f32[4, 8]) {" +
          repeated("let x{1}[i < 4, j < 8] = sum[r < 8](x{0}[i, r] * w[{0}, j, r]) + past[{0}, i, j]\n"
                   "for i < 4, j < 8: past[{0}, 3 - i, j] = x{1}[i, j]\n",
                   5) +
          "y[i, j] = x5[j % 4, i] }",
      {{5, 5}});
  expect_same(problem, {5}, 1e-5);
  EXPECT_LE(cut(problem).pieces.size(), 3);
}

TEST(Cut, NoSliceIsMisalignedAndAtomicsHavePiecesOfTheirOwn) {
  Problem problem = problem_of(R"(
    op model(x: f16[4, 12], bias: const f16[2, 12]) -> (y: f16[4, 12]) {
      y[i, j] = x[i, j] * bias[0, j] + bias[1, j]
    })");
  const Cut plain = cut(problem);
  for (const plan::PieceCall& call : plain.model.calls) EXPECT_THAT(call.slices, testing::IsEmpty());
  problem.allow_atomics = true;
  EXPECT_NE(cut(problem).pieces.at(0).name, plain.pieces.at(0).name);
}

TEST(Cut, AModelMayOutgrowTheLimitsOfOnePlan) {
  const Problem problem = problem_of(decoder(40), {{1, 80}});
  EXPECT_TRUE(is_model(problem.op));
  EXPECT_EQ(cut(problem).model.calls.size(), 9 * 40 + 2);
}

TEST(Cut, ConvolutionsGetChannelsLastAndPreparedConstants) {
  const Problem problem = problem_of(kResidualBlock, {{1, 4}});
  expect_same(problem, {2}, 1e-2);
  const Cut pieces = cut(problem);
  EXPECT_EQ(labels_of(pieces), "convolution convolution product convolution");
  EXPECT_THAT(texts_of(pieces),
              HasSubstr("w0: const bf16[8, 3, 3, 4], w1: const f32[8], w2: const f32[8]) -> (y0: bf16[n0, 8, 8, 8])"));
  EXPECT_THAT(texts_of(pieces), HasSubstr("w0: const bf16[8, 3, 3, 8], w1: const bf16[8]) -> (y0: bf16[n0, 4, 4, 8])"));
}

TEST(Cut, PaddingAndAnActivationBetweenConvolutionsCostNoLaunch) {
  const Problem problem = problem_of(R"(
    op model(x: bf16[2, 8, 6], f: const bf16[8, 8, 3], bias: const bf16[8]) -> (y: bf16[2, 8, 4]) {
      let a[n < 2, o < 8, i < 4] = sum[c < 8, r < 3](x[n, c, i + r] * f[o, c, r])
      let padded[n < 2, o < 8, i < 6] = where(i >= 1 and i < 5, min(bf16(a[n, o, i - 1] + bias[o]), 6.0), 0.0)
      y[n, o, i] = sum[c < 8, r < 3](padded[n, c, i + r] * f[o, c, r])
    })");
  expect_same(problem, {}, 1e-2);
  const Cut pieces = cut(problem);
  EXPECT_EQ(labels_of(pieces), "convolution convolution");
  EXPECT_EQ(pieces.model.calls.size(), 3) << "one filter is prepared once";
  EXPECT_THAT(texts_of(pieces), testing::Not(HasSubstr("where")));
}

TEST(Cut, PaddedChannelsDivideNothingByZero) {
  const Problem problem = problem_of(R"(
    op model(x: bf16[2, 3, 6], spread: bf16[3], f: const bf16[8, 3, 3]) -> (y: bf16[2, 8, 4]) {
      y[n, o, i] = sum[c < 3, r < 3](x[n, c, i + r] / spread[c] * f[o, c, r])
    })");
  expect_same(problem, {}, 1e-2, {{"spread", {1, 2, 3}}});
}

TEST(Cut, SiblingsMayHavePreparedWeights) {
  const Problem problem = problem_of(R"(
    op model(x: bf16[4, 16], wq: const f32[8, 16], wk: const f32[8, 16], gain: const f32[16]) -> (y: f32[4, 4]) {
      let a[j < 8, r < 16] = bf16(wq[j, r] * tanh(gain[r]))
      let q = matmul_nk(x, a)
      let b[j < 8, r < 16] = bf16(wk[j, r] * tanh(gain[r]))
      let k = matmul_nk(x, b)
      y[i, j] = sum[c < 8](q[i, c] * k[j, c])
    })");
  expect_same(problem, {}, 1e-2);
  EXPECT_THAT(texts_of(cut(problem)), HasSubstr("const bf16[16, 16]"));
}

TEST(Cut, LargeOrPackedWeightsAreNotCopied) {
  const Cut pieces = cut(problem_of(R"(
    op model(x: bf16[4, 8192], a: const bf16[8192, 8192], b: const bf16[1024, 8192], c: const bf16[1024, 8192],
        codes: const i4[512, 8192], scale: const bf16[512, 64]) -> (y: f32[4, 512]) {
      let q = matmul_nk(x, a)
      let k = matmul_nk(x, b)
      let v = matmul_nk(x, c)
      let mixed[i < 4, j < 8192] = bf16(q[i, 8191 - j] + k[i, j / 8] * v[i, j % 1024])
      let w[j < 512, r < 8192] = codes[j, r] * scale[j, r / 128]
      y[i, j] = sum[r < 8192](mixed[i, r] * w[j, r])
    })"));
  EXPECT_EQ(labels_of(pieces), "product product pointwise product");
  EXPECT_EQ(pieces.model.calls.size(), 4);
}

TEST(Cut, ARouterAndItsExpertsAreAPieceEach) {
  const Problem problem = problem_of(R"(
    op model(heads: f32[t, 2, 2, 4], router: const f32[6, 16], up: const f32[6, 8, 16], down: const f32[6, 16, 8])
        -> (y: f32[t, 2, 16]) {
      let bent[e < 2, u < 2, i < t, c < 4] = tanh(heads[i, e, u, c])
      let x[i < t, j < 16] = bent[j / 8, j / 4 % 2, i, j % 4]
      let ids, share = route(matmul_nk(x, router), k = 2)
      let h[i < t, s < 2, j < 8] = max(sum[c < 16](x[i, c] * up[ids[i, s], j, c]), 0.0)
      y[i, s, j] = share[i, s] * sum[c < 8](h[i, s, c] * down[ids[i, s], j, c])
    })",
                                     {{1, 8}});
  expect_same(problem, {5}, 1e-5);
  EXPECT_EQ(labels_of(cut(problem)), "pointwise product reduction product");
}

TEST(Cut, AnUnroundedLetStaysWideUnlessOnlyProductsReadIt) {
  const Cut pieces = cut(problem_of(R"(
    op model(x: f16[8, 16], w: const f16[16, 16]) -> (y: f32[8, 16]) {
      let a[i < 8, j < 16] = sum[r < 16](x[i, r] * w[j, r])
      let b[i < 8, j < 16] = sum[r < 16](a[i, r] * w[j, r])
      y[i, j] = b[i, 15 - j]
    })"));
  std::vector<ElementType> types;
  for (const plan::Temporary& temporary : pieces.model.temporaries) types.push_back(temporary.type);
  EXPECT_THAT(types, ElementsAre(ElementType::F16, ElementType::F32));
}

TEST(Cut, AGradientStoresOnlyWhatItsProductsNeed) {
  const Problem problem = problem_of(R"(
    op model(d: bf16[8, 16], w: bf16[16, 16], x: bf16[8, 16], gain: bf16[16]) -> (kept: bf16[8, 16], y: bf16[8, 16]) {
      let t[i < 8, j < 16] = tanh(x[i, j])
      let a[i < 8, j < 16] = bf16(sum[r < 16](d[i, r] * w[j, r]) * (1.0 - t[i, j] * t[i, j]))
      kept[i, j] = a[i, j]
      let b[i < 8, j < 16] = bf16(sum[r < 16](a[i, r] * w[r, j]))
      let scaled[i < 8, j < 16] = b[i, j] * gain[j]
      let unit[i < 8, j < 16] = d[i, j] * gain[j] + 1.0
      let total[i < 8] = sum[j < 16](scaled[i, j] * unit[i, j])
      y[i, j] = scaled[i, j] - unit[i, j] * total[i]
    })");
  const Cut pieces = cut(problem);
  EXPECT_EQ(labels_of(pieces), "product product reduction");
  ASSERT_EQ(pieces.model.temporaries.size(), 1);
  EXPECT_EQ(pieces.model.temporaries[0].name, "b");
  expect_same(problem, {}, 1e-2);
}

TEST(Cut, TheMeanOfAVastLossIsAPieceOfItsOwn) {
  const std::string text = R"(
    op model(z: bf16[t, 50000], target: i64[t]) -> (loss: f32[]) {
      let total[i < t] = sum[j < 50000](exp(z[i, j]))
      let own[i < t] = log(total[i]) - z[i, target[i]]
      loss[] = sum[i < t](own[i])
    })";
  EXPECT_EQ(labels_of(cut(problem_of(text, {{8, 8}}))), "reduction");
  EXPECT_EQ(labels_of(cut(problem_of(text, {{8192, 8192}}))), "reduction reduction");
}

TEST(Cut, ReadsAndWritesOfATensorKeepTheirOrder) {
  const Problem problem = problem_of(R"(
    op model(state: inout f32[4, 4], w: const f32[4, 4], count: inout i64[], extra: f32[n]) -> (y: f32[4, 4]) {
      let old[i < 4, j < 4] = state[j, i]
      let place[i < 4] = count[] + i
      state[i, j] = sum[r < 4](state[i, r] * w[j, r])
      count[] = count[] + n
      let a[i < 4, j < 4] = sum[r < 4](state[i, r] * old[j, r])
      for i < 4: state[place[i], i] += a[i, i]
      for i < 4: y[i, 3 - i] = sum[r < 4](state[i, r] * w[i, 0] * old[0, r])
      y[i, j] += a[i, j] + old[i, j] + count[]
    })",
                                     {{1, 4}});
  expect_same(problem, {2}, 1e-5, {{"count", {1}}});
}

TEST(Cut, AMaskOfPackedSequencesFoldsAway) {
  const Cut pieces = cut(problem_of(R"(
    op model(x: f32[s, s]) -> (y: f32[s, s]) {
      let position[i < s + 1] = where(i < 1, -1, i - 1)
      let sequence[i < s] = sum[j < i + 1](i64(position[j + 1] - position[j] != 1))
      y[i, j] = where(j <= i and sequence[i] == sequence[j], x[i, j], 0.0)
    })",
                                    {{1, 64}}));
  ASSERT_EQ(pieces.pieces.size(), 1);
  EXPECT_THAT(pieces.pieces[0].text, HasSubstr("= where(j <= i, x0[i, j], 0.0)"));
}

TEST(Cut, RandomOperatorsEqualTheirPieces) {
  const char* seeds = std::getenv("TILEWRIGHT_TEST_SEEDS");
  for (int seed = 0; seed < (seeds ? std::stoi(seeds) : 60); ++seed) {
    test_support::RandomCase random = test_support::random_case(
        seed, {.max_work = 4000, .has_products_alone = seed % 4 == 1, .ranks = seed % 8 == 2});
    SCOPED_TRACE(random.text);
    for (ir::Tensor& tensor : random.op.tensors) {
      if (tensor.role == ir::Role::Input && seed % 3 != 0 && tensor.name.back() % 2 == 0) tensor.role = ir::Role::Const;
    }
    const Cut pieces = cut({random.op, random.ranges, {90}});
    for (const reference::Arguments& call : random.calls) expect_within_bounds(random.op, pieces, call);
  }
}

TEST(Cut, WhatNeedsOnePlanIsRefused) {
  const OperatorSource source{language::self_contained({"test.tw", decoder(7)}), "model.grad"};
  EXPECT_THAT(user_error([&] { load_operator(source); }),
              HasSubstr("has 73 parameters and 186 statements, and the limits for a gradient are 64 and 1024"));
  const std::string wide =
      "op model(" + repeated("x{0}: f32[4], ", 70) + ") -> (y: f32[4]) {\ny[i] = " + repeated("x{0}[i] + ", 70) + "1 }";
  EXPECT_THAT(user_error([&] { cut(problem_of(wide)); }), HasSubstr("line 2 of `model` uses 71 tensors"));
}

}  // namespace
}  // namespace tilewright::model
