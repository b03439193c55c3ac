// The meaning of the language, as the reference gives it.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/load.h"
#include "compiler/reference/rounding.h"
#include "compiler/reference/stray_indices.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using namespace reference;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;

Values run(const std::string& type, const std::string& statements, const Values& x) {
  const ir::Operator op = checked("op f(x: f32[n]) -> (y: " + type + ") { " + statements + " }");
  return result_of(op, "y", {static_cast<int64_t>(x.size())}, {{"x", x}});
}

TEST(Rounding, GoesToTheNearestEvenAtEvery16BitValue) {
  for (const auto& [encode, decode] : {std::pair(&to_f16, &from_f16), std::pair(&to_bf16, &from_bf16)}) {
    for (uint16_t bits = 0; std::isfinite(decode(bits + 1)); ++bits) {
      const double middle = (decode(bits) + decode(bits + 1)) / 2;
      ASSERT_EQ(encode(-decode(bits)), bits | 0x8000);
      ASSERT_EQ(encode(middle), bits + bits % 2);
      ASSERT_EQ(encode(std::nextafter(middle, INFINITY)), bits + 1);
    }
    EXPECT_EQ(decode(0x3C00), encode == &to_f16 ? 1 : 0x1p-7);
    EXPECT_EQ(decode(encode(1e300)), INFINITY);
    EXPECT_THAT(decode(encode(NAN)), IsNan());
  }
  EXPECT_EQ(round_to(ElementType::F16, 65519), 65504);
  EXPECT_EQ(round_to(ElementType::F16, 65520), INFINITY);
}

TEST(HostTensor, PacksNibblesLowFirstAndPadsRows) {
  HostTensor tensor(ElementType::I4, {2, 3});
  for (int i = 0; i < 6; ++i) tensor.set_integer(i, 4 * i - 9);
  EXPECT_THAT(values_of(tensor), ElementsAre(-8, -5, -1, 3, 7, 7));
  const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.data());
  EXPECT_THAT(std::vector(bytes, bytes + tensor.byte_count()), ElementsAre(0xB8, 0x0F, 0x73, 0x07));
}

TEST(Interpreter, FollowsTheRulesForIntegers) {
  EXPECT_THAT(run("i64[n]", "y[i] = -7 / i64(x[i])", {2, -2, 0}), ElementsAre(-4, 3, 0));
  EXPECT_THAT(run("i64[n]", "y[i] = -7 % i64(x[i])", {2, -2, 0}), ElementsAre(1, -1, 0));
  EXPECT_THAT(run("i32[n]", "y[i] = i32(x[i])", {-1.9, NAN, INFINITY}), ElementsAre(-1, 0, INT32_MAX));
  EXPECT_THAT(run("u8[n]", "y[i] = i64(x[i]) * 100", {-1, 2, 3}), ElementsAre(0, 200, 255));
  EXPECT_THAT(run("i64[n]", "y[i] = i64(x[i]) + 1", {1e30}), ElementsAre(-0x1p63));
}

TEST(Interpreter, ReducesOverNothing) {
  EXPECT_THAT(run("f32[]", "y[] = sum[j < n](x[j]) + 2 * prod[j < n - 1](x[j])", {}), ElementsAre(2));
  EXPECT_THAT(run("f32[]", "y[] = max[j < n](x[j])", {}), ElementsAre(-INFINITY));
  EXPECT_THAT(run("i64[]", "y[] = min[j < n](i8(x[j]))", {}), ElementsAre(127));
  EXPECT_THAT(run("bool[n]", "y[i] = max[j < i](x[j] > 0)", {0, 1, 0}), ElementsAre(0, 0, 1));
}

TEST(Interpreter, GivesArgmaxTheFirstOfTiesAndNanAboveAll) {
  EXPECT_THAT(run("i64[]", "y[] = argmax[j < n](x[j])", {1, 5, 5}), ElementsAre(1));
  EXPECT_THAT(run("i64[]", "y[] = argmin[j < n](x[j])", {-INFINITY, NAN, NAN}), ElementsAre(1));
  EXPECT_THAT(run("i64[]", "y[] = argmax[j < n](x[j])", {-INFINITY, -INFINITY}), ElementsAre(0));
  EXPECT_THAT(run("i64[]", "y[] = argmax[a < 2, b < 3](x[b * 2 + a])", {0, 9, 0, 0, 0, 0}), ElementsAre(3));
  EXPECT_THAT(run("f32[]", "y[] = max[j < n](x[j])", {1, NAN, 2}), ElementsAre(IsNan()));
}

TEST(Interpreter, JudgesEachAxisForRange) {
  EXPECT_THAT(run("f32[n]", "let t[a < 2, b < 2] = 7.0 y[i] = t[0, i64(x[i])]", {1, 2, -1}), ElementsAre(7, 0, 0));
  EXPECT_THAT(run("i32[2]", "for i < n: y[i64(x[i])] += 1", {1, 2, -1, 1}), ElementsAre(0, 2));
}

TEST(Interpreter, RoundsOutputsButNotLets) {
  EXPECT_THAT(run("f16[n]", "y[i] = x[i] y[i] = y[i] - 2048", {2049}), ElementsAre(0));
  EXPECT_THAT(run("f16[n]", "let t[i < n] = x[i] y[i] = t[i] - 2048", {2049}), ElementsAre(1));
  EXPECT_THAT(run("f16[]", "for i < n: y[] += x[i]", {2048, 1, 1}), ElementsAre(2050));
  EXPECT_THAT(run("i8[]", "for i < n: y[] += i64(x[i])", {100, 100, -100}), ElementsAre(27));
}

TEST(Interpreter, RunsLoopsInOrderAndDefinitionsAtOnce) {
  EXPECT_THAT(run("f32[n]", "y[i] = x[i] y[i] += y[i - 1]", {1, 2, 3}), ElementsAre(1, 3, 5));
  EXPECT_THAT(run("f32[n]", "y[i] = x[i] for i < n: y[i] += y[i - 1]", {1, 2, 3}), ElementsAre(1, 3, 6));
  EXPECT_THAT(run("f32[n]", "for i < n: y[i] = x[i] + sum[j < n](y[j])", {1, 2, 3}), ElementsAre(1, 3, 7));
  EXPECT_THAT(run("f32[2, n]", "for i < n, j < i: y[j, i / 2] = x[i]", {1, 2, 3}), ElementsAre(2, 3, 0, 0, 3, 0));
  EXPECT_THAT(result_of(load_operator("delay_line"), "samples", {3}, {{"samples", {4, 8, 2}}, {"delays", {5, -1, 1}}}),
              ElementsAre(4, 5, 3.5));
}

TEST(StrayIndices, NameTheTensorAndTheIndex) {
  const ir::Operator op = load_operator("segment_sum");
  EXPECT_THAT(find_stray_indices(op, call_with(op, {3, 2, 4}, {{"group", {0, 3, 1}}})), IsEmpty());
  const std::vector<StrayIndex> strays = find_stray_indices(op, call_with(op, {3, 2, 4}, {{"group", {0, -2, 4}}}));
  ASSERT_EQ(strays.size(), 1);
  EXPECT_EQ(strays[0].tensor, "y");
  EXPECT_THAT(strays[0].message, HasSubstr("is -2 on axis 0, whose length is 4"));
}

TEST(StrayIndices, SpareGuardedReadsAndPadding) {
  const auto strays = [](const std::string& value) {
    const ir::Operator op = checked("op f(x: f32[n], g: i32[n]) -> (y: f32[n]) { y[i] = " + value + " }");
    return find_stray_indices(op, call_with(op, {2}, {{"g", {-1, 3}}})).size();
  };
  EXPECT_EQ(strays("x[g[i]] + x[g[i] + 1]"), 1);
  EXPECT_EQ(strays("sum[j < g[i]](x[j])"), 1);
  EXPECT_EQ(strays("x[i - 1]"), 0);
  EXPECT_EQ(strays("where(g[i] >= 0 and g[i] < n, x[g[i]], 0)"), 0);
  EXPECT_EQ(strays("sum[j < n - 2](x[g[i]])"), 0);
}

TEST(RandomInputs, SuitEveryBuiltin) {
  for (const std::string& name : builtin_names()) {
    const ir::Operator op = load_operator(name);
    std::vector<int64_t> sizes = {5, 4096, 6};
    sizes.resize(op.sizes.size());
    const Arguments call = random_arguments(op, sizes, 3);
    EXPECT_THAT(find_stray_indices(op, call), IsEmpty()) << name;
    for (const ExpectedTensor& tensor : expect(op, call, {64})) {
      for (const ExpectedElement& element : tensor.elements)
        ASSERT_LT(std::abs(element.real) + element.bound, 1e4) << name;
    }
  }
}

TEST(RandomInputs, SpreadIndicesAndKeepFunctionsDefined) {
  const auto input = [](const ir::Operator& op, const std::string& name, const std::vector<int64_t>& sizes) {
    const Values values = values_of(call_with(op, sizes).tensors[tensor_number(op, name)]);
    return std::pair(std::ranges::min(values), std::ranges::max(values));
  };
  EXPECT_THAT(input(load_operator("segment_sum"), "group", {200'000, 1, 40}), testing::Pair(0, 39));
  EXPECT_THAT(input(load_operator("delay_line"), "delays", {1024}), testing::Pair(testing::Ge(1), testing::Lt(100)));
  const ir::Operator op = checked("op f(p: f16[n]) -> (y: f32[n]) { y[i] = log(p[i]) + log(1 - p[i]) }");
  EXPECT_THAT(input(op, "p", {1000}), testing::Pair(testing::Gt(0), testing::Lt(1)));
}

TEST(RandomInputs, DependOnTheSeedAlone) {
  const ir::Operator op = load_operator("softmax");
  const auto draw = [&](uint64_t seed) { return values_of(random_arguments(op, {700, 1001}, seed).tensors[0]); };
  EXPECT_TRUE(draw(1) == draw(1));
  EXPECT_FALSE(draw(1) == draw(2));
}

}  // namespace
}  // namespace tilewright
