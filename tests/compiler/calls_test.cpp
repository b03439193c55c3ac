// Functions and calls of operators mean what their bodies would mean by themselves.
#include <gmock/gmock.h>

#include <set>

#include "compiler/gradient/gradient.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using testing::HasSubstr;

// From `x: f32[n]` to `y`, after the definitions that it calls.
ir::Operator caller(const std::string& definitions, const std::string& type, const std::string& statements) {
  return language::check({"test.tw", definitions + "\nop f(x: f32[n]) -> (y: " + type + ") { " + statements + " }"},
                         "f");
}

Values y_of(const ir::Operator& op, const Values& x) { return result_of(op, "y", {std::ssize(x)}, {{"x", x}}); }

TEST(Functions, AreTheirBodyWrittenOut) {
  const std::string definitions = "fn silu(x) = x * sigmoid(x) fn half(n) = n / 2 fn third() = 1.0 / 3";
  EXPECT_EQ(ir::to_string(caller(definitions, "f64[half(n)]", "y[i] = silu(x[half(i)]) * third() + f64(third())")),
            ir::to_string(caller("", "f64[n / 2]", "y[i] = x[i / 2] * sigmoid(x[i / 2]) * (1.0 / 3) + f64(1.0 / 3)")));
}

TEST(Functions, KeepTheirIndicesApartAndTakeTensors) {
  EXPECT_EQ(y_of(caller("fn upto(t, n) = sum[i < n](t[i]) fn twice(a) = sum[i < 2](a)", "f32[n]",
                        "y[i] = twice(twice(upto(x, i + 1)))"),
                 {1, 2, 4}),
            (Values{4, 12, 28}));
}

TEST(Calls, ResolveNamesInTheOrderOfTheManual) {
  const std::string definitions = R"(fn round(x) = x + 100
    op abs(x: f32[n]) -> (y: f32[n]) { y[i] = 0 }
    op ceil(x: f32[n]) -> (y: f32[n]) { let one = ceil(0.5) y[i] = ceil(x[i]) + one }
    op softmax(x: f32[n]) -> (y: f32[n]) { y[i] = round(abs(x[i])) })";
  EXPECT_EQ(y_of(caller(definitions, "f32[n]", "y = softmax(ceil(x))"), {-3.5}), Values{102});
}

TEST(Calls, ReadZeroBeyondTheCalleesTensors) {
  const std::string shift = "op shift(x: f32[n], by: i64) -> (y: f32[n]) { y[i] = x[i + by] + 1 }";
  EXPECT_EQ(y_of(caller(shift, "f32[n]", "let t = shift(x, 1) y = shift(t, by = -1) y += shift(y, n)"), {10, 20, 30}),
            (Values{2, 23, 33}));
}

TEST(Calls, RoundToTheCalleesTypes) {
  const std::string definitions = R"(
    op narrow<T = bf16>(x: f32[n]) -> (y: T[n]) { y[i] = x[i] }
    op add<T = f32>(a: T[n], b: T[n], s: i8) -> (y: f32[n]) { y[i] = a[i] + b[i] + s })";
  EXPECT_EQ(y_of(caller(definitions, "f32[n]", "y = narrow(x, T = bf16)"), {257}), Values{256});
  EXPECT_EQ(y_of(caller(definitions, "f32[n]", "let t = narrow<T = f16>(x) y[i] = t[i]"), {2049}), Values{2048});
  EXPECT_EQ(y_of(caller(definitions, "f32[n]", "let t[i < n] = x[i] y = add(t, narrow(x), 1000)"), {257}), Values{639});
}

TEST(Calls, TakeSizesAndConstantsByNameAndGiveSeveralResults) {
  const std::string definitions = R"(op split<G = 1>(x: f32[2 * h]) -> (a: f32[h], b: f32[g]) {
    a[i] = x[i] * G
    for i < h: b[i % g] += x[h + i]
  })";
  const ir::Operator op = caller(definitions, "f32[n]", "let a, b = split(x, g = 2, G = 10) y[i] = a[i] + b[i - 3]");
  EXPECT_EQ(y_of(op, {1, 2, 3, 4, 5, 6}), (Values{10, 20, 30, 10, 5, 0}));
  for (const ir::Operator& variant :
       {op, gradient::differentiate(op), gradient::differentiate_with_reuse(op).backward}) {
    EXPECT_THAT(user_error([&] { ir::check_sizes(variant, std::vector<int64_t>{5}); }),
                HasSubstr("n must equal 2 * (n / 2), for axis 0 of `x` of `split`"));
    EXPECT_EQ(ir::signature_of(variant).requirements.size(), 1);
  }
}

TEST(Calls, SeeTheirInputsAsTheyWereBeforeTheCall) {
  const std::string definitions = R"(op mix(t: inout f32[n], u: f32[n], s: f32) { t[i] = 0 t[i] += u[n - 1 - i] + s }
    op flip(u: f32[n]) -> (v: f32[n]) { for i < n: v[n - 1 - i] += u[i] })";
  EXPECT_EQ(y_of(caller(definitions, "f32[n]", "y[i] = x[i] mix(y, y, y[0])"), {1, 2}), (Values{3, 2}));
  EXPECT_EQ(y_of(caller(definitions, "f32[n]", "y[i] = x[i] y = flip(y)"), {1, 2}), (Values{2, 1}));
}

TEST(Calls, HaveGradients) {
  const std::string square =
      "op square(x: f32[n], s: f32) -> (y: f16[n]) { let t[i < n] = x[i] * x[i] y[i] = t[i] * s }";
  const ir::Operator op = gradient::differentiate(caller(square, "f32[n]", "y = square(x, x[0])"));
  EXPECT_EQ(result_of(op, "d_x", {2}, {{"x", {2, 3}}, {"d_y", {1, 1}}}), (Values{21, 12}));
}

TEST(Calls, GiveEachLetItsOwnName) {
  const ir::Operator op = caller("op g(x: f32[n]) -> (y: f32[n]) { let t[i < n] = x[i] y[i] = t[i] }", "f32[n]",
                                 "y = g(g(g(x))) let g_t[i < n] = 1 let g_t_2[i < n] = 2");
  std::set<std::string> names;
  for (const ir::Tensor& tensor : op.tensors) EXPECT_TRUE(names.insert(tensor.name).second) << tensor.name;
}

}  // namespace
}  // namespace tilewright
