// The check of attention that is too long for the reference to compute whole, against an emulated fused kernel.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/gradient/gradient.h"
#include "compiler/reference/compare.h"
#include "compiler/reference/exam.h"
#include "compiler/reference/rounding.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using namespace reference;

constexpr int kLength = 512;
constexpr int kWidth = 32;
constexpr int kHeads = 2;  // They share their keys.
constexpr int kTile = 32;
constexpr float kMostStaleness = 5.5;  // The maximum is raised only where a weight would pass about 2^8.

ir::Operator causal(ElementType type, bool normalises_first) {
  const std::string total = " / sum[j < s](p[e, i, j])";
  const std::string result = normalises_first ? "let w[e < h, i < s, r < s] = p[e, i, r]" + total +
                                                    " y[e, i, c] = sum[j < s](w[e, i, j] * v[e / (h / g), j, c])"
                                              : "y[e, i, c] = sum[j < s](p[e, i, j] * v[e / (h / g), j, c])" + total;
  return checked(R"(op causal<T = f16>(q: T[h, s, d], k: T[g, s, d], v: T[g, s, d]) -> (y: T[h, s, d]) {
    let z[e < h, i < s, j < s] = where(j <= i, sum[c < d](q[e, i, c] * k[e / (h / g), j, c]) * rsqrt(d), -inf)
    let p[e < h, i < s, j < s] = exp(z[e, i, j] - max[r < s](z[e, i, r])))" +
                     result + "}",
                 {{"T", type}});
}

enum class Fault { None, DropsKeys, SeesOneKeyAhead };

// FlashAttention's arithmetic: an online softmax in f32, with P, dS and y rounded to 16 bits.
class FusedKernel {
 public:
  FusedKernel(const Arguments& call, Fault fault) : type_(call.tensors[0].type()), fault_(fault) {
    const bool has_gradient = call.tensors.size() > 4;
    for (int i = 0; i < (has_gradient ? 4 : 3); ++i) inputs_.push_back(values_of(call.tensors[i]));
    for (int row = 0; row < kHeads * kLength; ++row) {
      // A row of zeros in d_y adds nothing.
      if (!has_gradient || dot(at(3, row), at(3, row)) > 0) run_row(row, has_gradient);
    }
  }

  HostTensor result(const ExpectedTensor& expected) {
    HostTensor tensor(type_, expected.shape);
    for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set_real(i, *(of(expected.name, 0) + i));
    return tensor;
  }

 private:
  const double* at(int input, int row) const { return &inputs_[input][row * kWidth]; }
  double* of(const std::string& name, int row) {
    return &results_.try_emplace(name, kHeads * kLength * kWidth).first->second[row * kWidth];
  }
  static float dot(const double* a, const double* b) {
    float sum = 0;
    for (int c = 0; c < kWidth; ++c) sum += static_cast<float>(a[c] * b[c]);
    return sum;
  }
  static void add_scaled(double* sum, double kept, double weight, const double* term) {
    for (int c = 0; c < kWidth; ++c) sum[c] = static_cast<float>(kept * sum[c] + weight * term[c]);
  }

  void run_row(int row, bool has_gradient) {
    const float scale = 1 / std::sqrt(static_cast<float>(kWidth));
    std::vector<std::pair<int, float>> scores;
    for (int j = 0; j <= std::min(row % kLength + (fault_ == Fault::SeesOneKeyAhead), kLength - 1); ++j) {
      if (fault_ != Fault::DropsKeys || j / kTile != 3) scores.emplace_back(j, dot(at(0, row), at(1, j)) * scale);
    }
    float most = -INFINITY;
    float total = 0;
    double* y = of("y", row);
    for (const auto& [j, score] : scores) {
      const float earlier = std::exchange(most, score > most + kMostStaleness ? score : most);
      const float kept = std::exp(earlier - most);
      total = total * kept + std::exp(score - most);
      add_scaled(y, kept, round_to(type_, std::exp(score - most)), at(2, j));
    }
    for (int c = 0; c < kWidth; ++c) y[c] = round_to(type_, y[c] / total);
    if (!has_gradient) return;
    const float delta = dot(at(3, row), y);
    for (const auto& [j, score] : scores) {
      const float p = std::exp(score - most) / total;
      const double d_s = round_to(type_, p * (dot(at(3, row), at(2, j)) - delta)) * scale;
      add_scaled(of("d_v", j), 1, round_to(type_, p), at(3, row));
      add_scaled(of("d_k", j), 1, d_s, at(0, row));
      add_scaled(of("d_q", row), 1, d_s, at(1, j));
    }
  }

  ElementType type_;
  Fault fault_;
  std::vector<Values> inputs_;
  std::map<std::string, Values> results_;
};

void expect_a_sharp_exam(const ir::Operator& op, bool needs_pattern) {
  const Arguments call = call_with(op, {kHeads, kLength, kWidth, 1});
  const Exam exam = set_exam(op, call, {.max_elements = 4096, .seed = 1, .most_work = 1 << 25}, true);
  EXPECT_EQ(exam.premises.pattern.thinned >= 0, needs_pattern);
  EXPECT_EQ(strength_of(exam.expectation).blind_spot, "");
  for (Fault fault : {Fault::None, Fault::DropsKeys, Fault::SeesOneKeyAhead}) {
    FusedKernel kernel(in_pattern(op, call, exam.premises.pattern), fault);
    for (const ExpectedTensor& expected : exam.expectation) {
      const Comparison comparison = compare(expected, kernel.result(expected));
      EXPECT_EQ(comparison.passed(), fault == Fault::None)
          << expected.name << " under fault " << static_cast<int>(fault) << ": " << comparison.message;
    }
  }
}

TEST(Exam, PassesFusedAttentionAndCatchesLostKeysOrAWrongMask) {
  expect_a_sharp_exam(causal(ElementType::BF16, false), false);
}

TEST(Exam, DoesSoForItsGradientOnAFewRows) {
  for (ElementType type : {ElementType::F16, ElementType::BF16}) {
    for (bool normalises_first : {false, true}) {
      expect_a_sharp_exam(gradient::differentiate(causal(type, normalises_first)), true);
    }
  }
}

TEST(Exam, RepeatsTheRowsOfALossAndAgreesWithComputingThemAll) {
  const ir::Operator loss = checked(R"(op loss(x: bf16[t, h], w: bf16[v, h], target: i64[t]) -> (y: f32[]) {
    let z[i < t, j < v] = sum[c < h](x[i, c] * w[j, c])
    let mx[i < t] = max[j < v](z[i, j])
    y[] = sum[i < t](mx[i] + log(sum[j < v](exp(z[i, j] - mx[i]))) - z[i, target[i]]) / t
  })");
  for (const ir::Operator& op : {loss, gradient::differentiate(loss)}) {
    const Arguments call = call_with(op, {1024, 32, 300});
    const Exam exam = set_exam(op, call, {.max_elements = 256, .seed = 1, .most_work = 1 << 23}, true);
    EXPECT_GT(exam.premises.pattern.period, 0);
    EXPECT_EQ(strength_of(exam.expectation).blind_spot, "");
    const std::vector<HostTensor> results = interpret(op, in_pattern(op, call, exam.premises.pattern));
    for (const ExpectedTensor& expected : exam.expectation) {
      EXPECT_EQ(compare(expected, results[expected.parameter]).message, "");
    }
  }
}

TEST(Exam, RepeatsRowsOfLiteralLengthEvenUnderAMaximum) {
  const ir::Operator op = checked(R"(op f(a: bf16[1024, 32], b: bf16[1024, 32]) -> (y: f32[]) {
    let z[i < 1024, j < 1024] = sum[c < 32](a[i, c] * b[j, c])
    let p[i < 1024, j < 1024] = exp(z[i, j] - max[r < 1024](z[i, r]))
    y[] = sum[i < 1024](log(sum[j < 1024](where(isnan(p[i, j]), inf - inf, p[i, j]))))
  })");
  const Exam exam = set_exam(op, call_with(op, {}), {.max_elements = 1, .most_work = 1 << 20}, true);
  EXPECT_GT(exam.premises.pattern.period, 0);
  EXPECT_EQ(strength_of(exam.expectation).blind_spot, "");
}

TEST(Exam, KeepsASumOverUncertainMasksFromCancelling) {
  const ir::Operator op = checked(R"(op f(x: f32[n], d_y: bf16[n]) -> (y: f32[]) {
    let level[] = sum[i < n](x[i]) / n
    y[] = sum[i < n](where(x[i] + 1e4 - 1e4 > level[], d_y[i], 0.0))
  })");
  const Arguments call = call_with(op, {1 << 17});
  EXPECT_NE(strength_of(expect(op, call)).blind_spot, "");
  const Exam exam = set_exam(op, call, {.max_elements = 1}, true);
  EXPECT_EQ(exam.premises.pattern.made_positive, 1);
  EXPECT_EQ(strength_of(exam.expectation).blind_spot, "");
}

TEST(Exam, AllowsForEqualRoundingsWhereATableRepeatsAPage) {
  const ir::Operator op = checked(R"(op f(z: f32[pages, 16], v: bf16[pages, 16, d], table: i32[n]) -> (y: f32[d]) {
    let p[j < n * 16] = exp(z[table[j / 16], j % 16])
    y[c] = sum[j < n * 16](p[j] * v[table[j / 16], j % 16, c])
  })");
  constexpr int kColumns = 256;
  constexpr int kEntries = 512;
  const Arguments call = call_with(op, {1, kColumns, kEntries});
  HostTensor y(ElementType::F32, {kColumns});
  for (int c = 0; c < kColumns; ++c) {
    double page = 0;
    for (int j = 0; j < 16; ++j) {
      const double weight = round_to(ElementType::BF16, std::exp(call.tensors[0].real_at(j)));
      page += weight * call.tensors[1].real_at(j * kColumns + c);
    }
    y.set_real(c, kEntries * page);
  }
  const Exam exam = set_exam(op, call, {.max_elements = kColumns}, true);
  EXPECT_EQ(compare(exam.expectation[0], y).message, "");
  EXPECT_EQ(strength_of(exam.expectation).blind_spot, "");
}

TEST(Exam, JudgesALayerOfExpertsAndItsGradientWithinItsWork) {
  const ir::Operator layer = checked(R"(
    op f(x: bf16[t, h], w1: bf16[e, 2 * f, h], w2: bf16[e, h, f], ids: i32[t, k], p: f32[t, k]) -> (y: bf16[t, h]) {
      let gate[i < t, r < k, j < f] = sum[c < h](x[i, c] * w1[ids[i, r], j, c])
      let up[i < t, r < k, j < f] = sum[c < h](x[i, c] * w1[ids[i, r], f + j, c])
      let a[i < t, r < k, j < f] = bf16(gate[i, r, j] * sigmoid(gate[i, r, j]) * up[i, r, j])
      y[i, c] = sum[r < k](p[i, r] * sum[j < f](a[i, r, j] * w2[ids[i, r], c, j]))
    })");
  for (const ir::Operator& op : {layer, gradient::differentiate(layer)}) {
    const Arguments call = call_with(op, {1024, 64, 64, 32, 2});
    const Exam exam = set_exam(op, call, {.max_elements = 64, .seed = 1, .most_work = 1 << 25}, true);
    EXPECT_TRUE(exam.is_complete());
    EXPECT_EQ(strength_of(exam.expectation).blind_spot, "");
  }
}

TEST(Exam, GivesUpWithinItsWorkAndSaysSo) {
  const ir::Operator op =
      checked("op f() -> (y: f32[]) { y[] = sum[i < 2000000000, j < 2000000000](sin(1.0 * i * j)) }");
  const Exam exam = set_exam(op, call_with(op, {}), {.max_elements = 1, .most_work = 1 << 20}, true);
  EXPECT_THAT(strength_of(exam.expectation).blind_spot, testing::HasSubstr("takes the reference too long"));
}

}  // namespace
}  // namespace tilewright
