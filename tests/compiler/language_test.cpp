// From text to IR, as the printer shows it.
#include <gmock/gmock.h>

#include "compiler/ir/printer.h"
#include "compiler/reference/random_bits.h"
#include "tests/compiler/helpers.h"
#include "tests/support/random_case.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The value stored into an output of `type`, as the printer writes it.
std::string typed(const std::string& expression, const std::string& type = "f32") {
  const ir::Operator op =
      checked("op f(h: f16[n], w: i8[n], b: bool[n]) -> (y: " + type + "[n]) { y[i] = " + expression + " }");
  return ir::to_string(op, op.statements.back().value);
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST(Language, BindsOperatorsAsPythonDoes) {
  EXPECT_EQ(typed("i - (n - 1) - 2 * -i % 3", "i64"), "i - (n - 1) - 2 * -i % 3");
  EXPECT_EQ(typed("(not i < 2) or (b[i] and (i >= 3))", "bool"), "not i < 2 or b[i] and 3 <= i");
}

TEST(Language, BindsBitOperatorsAsPythonDoes) {
  EXPECT_EQ(typed("(1 | (w[i] ^ (0x1e & (w[i] << (i + 1))))) < 0xF", "bool"), "1 | w[i] ^ 30 & w[i] << i + 1 < 15");
  EXPECT_EQ(typed("(w[i] | 1) & ~w[i] >> 2", "i64"), "(w[i] | 1) & -1 - w[i] >> 2");
  EXPECT_EQ(typed("0xffffffffffffffff", "i64"), "-1");
  EXPECT_EQ(typed("b[i] & (i<-1) | b[i]", "bool"), "b[i] and i < -1 or b[i]");
}

TEST(Language, MakesArithmeticOfShiftsAndMasksOfIndices) {
  EXPECT_EQ(typed("w[i >> 3] >> ((i & 7) << 2) & 15", "i64"), "w[i / 8] >> i % 8 * 4 & 15");
  EXPECT_EQ(typed("sum[j < n >> 1](j & 6)", "i64"), "sum[j < n / 2](j & 6)");
}

TEST(Language, DerivesSomeFunctionsFromOthers) {
  EXPECT_EQ(typed("ceil(h[i]) + round(h[i]) + ceil(i)"), "-floor(-h[i]) + round(h[i]) + f32(i)");
  EXPECT_EQ(typed("isnan(h[i]) or isnan(i)", "bool"), "h[i] != h[i] or false");
  EXPECT_EQ(typed("tf32(0.1) * random(n, i)", "f64"), "f64(tf32(0.1) * random(n, i))");
}

TEST(Language, TakesARankedValueAtItsIndex) {
  EXPECT_EQ(typed("argmin[j < n](h[j], i)", "i64"), "argmin[j < n](h[j], i)");
  EXPECT_EQ(typed("max[j < n](h[j], i)"), "where(0 <= i and i < n, h[argmax[j < n](h[j], i)], -inf)");
  EXPECT_EQ(typed("min[j < n](w[j], 2)", "i64"), "where(0 <= 2 and 2 < n, w[argmin[j < n](w[j], 2)], 127)");
}

TEST(Language, KeepsLaterWordsFreeAsNames) {
  const ir::Operator op = checked(R"(op import<u32 = i8, ceil = i32>(fn: u32[round], random: f32) -> (op: f32[round]) {
    let tf32 = 2
    op[i16] = u32(fn[i16] * 100) + ceil(random) * tf32
  })");
  EXPECT_THAT(result_of(op, "op", {1}, {{"fn", {2}}, {"random", {1.5}}}), ElementsAre(129));
}

TEST(Language, ConvertsOperandsToOneType) {
  EXPECT_EQ(typed("h[i] * w[i] + 1"), "h[i] * f32(w[i]) + 1.0");
  EXPECT_EQ(typed("h[i] * b[i]"), "h[i] * f32(b[i])");
  EXPECT_EQ(typed("i / 2"), "f32(i / 2)");
  EXPECT_EQ(typed("h[i] * f64(0.1)"), "f32(f64(h[i]) * f64(0.1))");
}

TEST(Language, GivesFloatLiteralsTheTypeOfTheirContext) {
  EXPECT_EQ(typed("sqrt(i * 0.1)"), "sqrt(f32(i) * 0.1)");
  EXPECT_EQ(typed("sqrt(i * 0.1)", "f64"), "sqrt(f64(i) * f64(0.1))");
  EXPECT_EQ(typed("h[i] * (1.0 / n)", "f64"), "f64(h[i] * (1.0 / f32(n)))");
  const std::string with_let = "op f<T = f16>() -> (y: T[n]) { let t[i < n] = 1.0 / (i + 1) y[i] = t[i] }";
  EXPECT_EQ(checked(with_let).tensors.back().type, ElementType::F32);
  EXPECT_EQ(checked(with_let, {{"T", ElementType::F64}}).tensors.back().type, ElementType::F64);
}

TEST(Language, LetsAConstantBeADimension) {
  const ir::Operator op = vector_operator("f32[]", "let h = n / 2; let t[i < h] = x[i + h]; y[] = t[0]");
  EXPECT_THAT(result_of(op, "y", {4}, {{"x", {1, 2, 3, 4}}}), ElementsAre(3));
}

TEST(Language, KeepsTensorsApartFromSizesAndFunctions) {
  const ir::Operator op = checked("op f(k: f32[k]) -> (max: f32[]) { max[] = max(max[j < k](k[j]), 0) }");
  EXPECT_THAT(result_of(op, "max", {2}, {{"k", {1, 2}}}), ElementsAre(2));
}

TEST(Language, ReadsFilesAsPeopleSaveThem) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const test_support::RandomCase random = test_support::random_case(seed, {.max_work = 100});
    const std::string& text = random.text;
    for (const std::string& variant :
         {"\xEF\xBB\xBF" + text, replaced(text, "\n", "\r\n"), replaced(text, "\n", " # größe ≤ 3 \xFF\r"),
          replaced(text, " ", "\t"), replaced(text, " ", "\xC2\xA0"), replaced(text, "\n", " ")}) {
      EXPECT_EQ(ir::to_string(checked(variant)), ir::to_string(random.op)) << variant;
    }
  }
}

TEST(Language, AnswersDamagedSourcesWithAUserError) {
  reference::RandomStream random(1);
  int refused = 0;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const std::string original = test_support::random_case(seed, {.max_work = 100}).text;
    const auto length = std::ssize(original);
    for (int turn = 0; turn < 60; ++turn) {
      const std::string piece = original.substr(random.below(length), turn % 9);
      const std::string text = std::string(original).replace(random.below(length), turn % 7, piece);
      const std::string message = user_error([&] { ir::to_string(checked(text)); });
      if (message == kNoError) continue;
      ++refused;
      EXPECT_THAT(message, testing::AllOf(HasSubstr("test.tw:"), HasSubstr("^\n  help: "))) << text;
    }
  }
  EXPECT_GT(refused, 1500);
}

TEST(Language, RunsAnOperatorAtItsLimits) {
  std::string text = "op f(x: f64[]) -> (y: f64[]) { let t0[] = x[]\n";
  for (int i = 1; i < 255; ++i) {
    text += "let t" + std::to_string(i) + "[] = t" + std::to_string(i - 1) + "[]";
    for (int term = 0; term < 500; ++term) text += "+1";
    text += "\n";
  }
  EXPECT_THAT(result_of(checked(text + "y[] = t254[] }"), "y", {}, {{"x", {0}}}), ElementsAre(254 * 500));
}

TEST(Printer, WritesASharedSubexpressionOnce) {
  const ir::Operator op = checked("op f() -> (y: i64[n]) { y[i] = n }");
  ir::Expr doubled = ir::size(0);
  for (int i = 0; i < 100; ++i) doubled = ir::binary(ir::Op::Add, doubled, doubled);
  const std::string text = ir::to_string(op, doubled);
  EXPECT_THAT(text, HasSubstr("with %2 = %1 + %1"));
  EXPECT_LT(text.size(), 4000);
}

TEST(Printer, TellsIndicesOfOneNameApart) {
  EXPECT_EQ(typed("sum[j < n](h[j]) * sum[j < i](h[j])"), "sum[j < n](h[j]) * sum[j'2 < i](h[j'2])");
}

}  // namespace
}  // namespace tilewright
