// The reference's error bounds must pass what a correct kernel may do, and catch what a wrong one does.
#include <gtest/gtest.h>

#include <cmath>

#include "compiler/load.h"
#include "compiler/reference/compare.h"
#include "compiler/reference/rounding.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using namespace reference;

constexpr int64_t kDepth = 11008;
constexpr int64_t kColumns = 32;

// One row of a product, summed in f32 in `parts` interleaved parts, without the terms from `end` on.
Comparison judge_product(const std::string& name, ElementType type, int parts, int64_t end) {
  const ir::Operator op = load_operator(name, {{"T", type}});
  const Arguments call = call_with(op, {1, kDepth, kColumns});
  HostTensor y(type, {1, kColumns});
  for (int64_t j = 0; j < kColumns; ++j) {
    std::vector<float> sums(parts);
    for (int64_t r = 0; r < end; ++r) {
      double weight = call.tensors[1].real_at(r * kColumns + j);
      if (name == "int4_matmul") weight = round_to(type, weight * call.tensors[2].real_at(r / 128 * kColumns + j));
      sums[r % parts] += static_cast<float>(call.tensors[0].real_at(r) * weight);
    }
    float total = 0;
    for (float sum : sums) total += sum;
    y.set_real(j, total);
  }
  return compare(expect(op, call)[0], y);
}

bool accepts(const std::string& type, const std::string& statements, const Values& x, double actual) {
  const ir::Operator op = vector_operator(type + "[]", statements);
  HostTensor y(op.tensors[1].type, {});
  y.set_real(0, actual);
  return compare(expect(op, call_with(op, {std::ssize(x)}, {{"x", x}}))[0], y).passed();
}

TEST(Bounds, PassAnyOrderOfSummingAndCatchOneLostTerm) {
  for (ElementType type : {ElementType::F16, ElementType::BF16, ElementType::F32}) {
    for (int parts : {1, 7, 256}) EXPECT_EQ(judge_product("matmul", type, parts, kDepth).message, "");
    EXPECT_GT(judge_product("matmul", type, 1, kDepth - 1).wrong, kColumns / 4);
  }
}

TEST(Bounds, PassARoundedOperandAndCatchOneLostTile) {
  for (ElementType type : {ElementType::F16, ElementType::BF16}) {
    EXPECT_EQ(judge_product("int4_matmul", type, 4, kDepth).message, "");
    EXPECT_GT(judge_product("int4_matmul", type, 4, kDepth - 64).wrong, kColumns / 4);
  }
}

// The gradient of a padded convolution has such guards.
TEST(Bounds, PassARoundedOperandUnderAGuard) {
  for (const std::string term : {"where(j < 1, x[j] / 3 * bf16(x[1]), 0.0)", "where(j > 0, 0.0, x[j] / 3 * bf16(x[1]))",
                                 "x[j] / 3 * where(j < 1, bf16(x[1]), 0.0)"}) {
    const std::string sum = "y[] = sum[j < n](" + term + ")";
    EXPECT_TRUE(accepts("f32", sum, {1, 5}, 5 * round_to(ElementType::BF16, 1.0 / 3))) << term;
    EXPECT_FALSE(accepts("f32", sum, {1, 5}, 1.7)) << term;
  }
  for (const std::string term :
       {"where(j < 1, bf16(x[j]) * bf16(x[1]), 0.0)", "where(j < 1, bf16(x[j]), 0.0) * bf16(x[1])"})
    EXPECT_FALSE(accepts("f32", "y[] = sum[j < n](" + term + ")", {1, 5}, 5.001)) << term;
}

TEST(Bounds, PassARoundedLetAndNoRoundedInput) {
  const double rounded = 5 * round_to(ElementType::BF16, 0.3);
  const std::string scatter = "let t[i < 1] = 0.0 for i < 1: t[i] += x[i] ";
  EXPECT_TRUE(accepts("f32", scatter + "y[] = sum[j < 1](t[j] * bf16(x[1]))", {0.3, 5}, rounded));
  EXPECT_FALSE(accepts("f32", "y[] = sum[j < 1](x[j] * bf16(x[1]))", {0.3, 5}, rounded));
}

TEST(Bounds, PassALongSumWhoseRoundingsAllLeanOneWay) {
  float sum = 0;
  for (int i = 0; i < 10000; ++i) sum += 0.1F;
  EXPECT_TRUE(accepts("f32", "y[] = sum[j < n](x[j])", Values(10000, 0.1), sum));
}

TEST(Bounds, PassNestedSumsThatRunAsOne) {
  float sum = 0;
  for (int i = 0; i < 10000; ++i) sum += 0.1F;
  EXPECT_TRUE(accepts("f32", "y[] = sum[i < 100, j < 100](x[0])", {0.1}, sum));
  EXPECT_FALSE(accepts("f32", "y[] = sum[i < 100, j < 100](x[0])", {0.1}, sum - 10));
}

TEST(Bounds, LetAMaskedTermBeDroppedAndNoOther) {
  const std::string weighted = "y[] = sum[j < n](exp(where(j < 1, 0.0, -inf)) * x[j])";
  EXPECT_TRUE(accepts("f32", weighted, {2, NAN}, 2));
  EXPECT_TRUE(accepts("f32", weighted, {2, NAN}, NAN));
  EXPECT_FALSE(accepts("f32", weighted, {NAN, 2}, 0));
}

TEST(Bounds, AllowOneRoundingToNearestAndNoMore) {
  EXPECT_TRUE(accepts("f16", "y[] = x[0] * x[1]", {3, 683.25}, 2050));
  EXPECT_FALSE(accepts("f16", "y[] = x[0] * x[1]", {3, 683.25}, 2048));
}

TEST(Bounds, RefuseAWideValueThatWasRoundedTwice) {
  for (const auto& [type, x, once, twice] :
       {std::tuple("f64", 4 + 0x1p-6 + 0x1p-35, 4.03125, 4.0), {"i64", 0x1p30 + 0x1p22 + 1, 0x1p30 + 0x1p23, 0x1p30}}) {
    const ir::Operator op = checked(std::string("op f(x: ") + type + "[n]) -> (y: bf16[n]) { y[i] = x[i] }");
    const ExpectedTensor expected = expect(op, call_with(op, {1}, {{"x", {x}}}))[0];
    HostTensor y(ElementType::BF16, {1});
    for (double actual : {once, twice}) {
      y.set_real(0, actual);
      EXPECT_EQ(compare(expected, y).passed(), actual == once) << type;
    }
  }
}

TEST(Bounds, RequireNanAndInfinityToMatch) {
  EXPECT_TRUE(accepts("f32", "y[] = x[0] * x[1]", {0, INFINITY}, NAN));
  EXPECT_FALSE(accepts("f32", "y[] = x[0] * x[1]", {0, INFINITY}, 0));
  EXPECT_FALSE(accepts("f32", "y[] = sum[j < n](x[j])", {1, INFINITY}, NAN));
  EXPECT_FALSE(accepts("f32", "y[] = sum[j < n](x[j])", {1, 2}, NAN));
  EXPECT_FALSE(accepts("f32", "y[] = x[0] * sigmoid(x[0])", {-INFINITY}, 0));
}

TEST(Bounds, AllowForTheRangeOfF32) {
  EXPECT_TRUE(accepts("f32", "y[] = x[0] * x[0] / x[0]", {1e30}, INFINITY));
  EXPECT_TRUE(accepts("f32", "y[] = x[0] * x[0] / x[0]", {1e-30}, 0));
  EXPECT_TRUE(accepts("f32", "y[] = exp(x[0]) / exp(x[0])", {200}, NAN));
}

TEST(Bounds, AllowForTheRangeOfARoundedOperand) {
  const std::string product = "y[] = sum[r < 1](f16(x[0]) * (x[1] * f16(x[2])))";
  EXPECT_TRUE(accepts("f32", product, {0.125, 8, 60000}, NAN));
  EXPECT_FALSE(accepts("f32", product, {0.125, 1, 60000}, NAN));
}

TEST(Bounds, LetOnlyCloseChoicesBetweenComputedFloatsGoEitherWay) {
  EXPECT_FALSE(accepts("i64", "y[] = argmax[j < n](x[j])", {2, 2}, 1));
  EXPECT_TRUE(accepts("i64", "y[] = argmax[j < n](exp(x[j]))", {2, 2}, 1));
  EXPECT_FALSE(accepts("i64", "y[] = argmax[j < n](exp(x[j]))", {2.001, 2}, 1));
  EXPECT_TRUE(accepts("f32", "y[] = x[i64(x[0] / x[0]) + 1]", {3, 10, 20}, 10));
  EXPECT_FALSE(accepts("f32", "y[] = x[i64(x[0] / x[0]) + 1]", {3, 10, 20}, 50));
  EXPECT_TRUE(accepts("i32", "let c[i < 3] = 0 for i < n: c[i64(x[i] / 3)] += 1 y[] = c[1]", {3, 4, 4}, 2));
  EXPECT_FALSE(accepts("i32", "let c[i < 3] = 0 for i < n: c[i64(x[i] / 3)] += 1 y[] = c[1]", {3, 4, 4}, 1));
}

}  // namespace
}  // namespace tilewright
