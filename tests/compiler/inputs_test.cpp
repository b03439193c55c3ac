// Inputs: drawing valid ones, and finding the stray indices in a user's.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "compiler/load.h"
#include "compiler/reference/stray_indices.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using namespace reference;
using testing::HasSubstr;
using testing::IsEmpty;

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
    sizes.resize(op.sizes.size(), 16);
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
  const ir::Operator from_end =
      checked("op f(x: f32[500], g: i32[n]) -> (y: f32[n]) { y[i] = x[where(g[i] < 0, g[i] + 500, g[i])] }");
  EXPECT_THAT(input(from_end, "g", {20'000}), testing::Pair(0, 499));
}

Values drawn(const std::string& text, const std::string& name, const std::vector<int64_t>& sizes,
             const StatedBounds& bounds = {}) {
  const ir::Operator op = checked(text);
  return values_of(random_arguments(op, sizes, 1, {}, Repeats::Never, bounds).tensors[tensor_number(op, name)]);
}

TEST(RandomInputs, SpreadLengthsOverWhatATableHoldsAndTheTableOverAllPages) {
  for (const std::string sum : {"sum[t < length[s]](cache[table[s, t / 16], t % 16])",
                                "sum[t < 16 * most](where(t < length[s], cache[table[s, t / 16], t % 16], 0))"}) {
    const std::string text =
        "op f(cache: f32[pages, 16], table: i32[b, most], length: i32[b]) -> (y: f32[b]) { y[s] = " + sum + " }";
    Values lengths = drawn(text, "length", {16384, 32, 512});
    std::ranges::sort(lengths);
    for (int i = 0; i < 32; ++i) EXPECT_EQ(static_cast<int>(lengths[i] - 1) / 256, i) << sum;
    const Values table = drawn(text, "table", {16384, 32, 512});
    EXPECT_EQ(std::set(table.begin(), table.end()).size(), 16384);
    EXPECT_EQ(std::ranges::max(table), 16383);
    EXPECT_THAT(drawn(text, "length", {64, 1, 8}), testing::ElementsAre(testing::Ge(64)));
    EXPECT_THAT(drawn(text, "length", {64, 3, 8}, {{2, {7, 9}}}), testing::UnorderedElementsAre(7, 8, 9));
  }
}

TEST(RandomInputs, RunOffsetsFromOneEndToTheOther) {
  for (const std::string body : {"y[s] = sum[t < at[s + 1] - at[s]](x[at[s] + t])",
                                 "let count[s < b] = at[s + 1] - at[s] y[s] = sum[t < count[s]](x[at[s] + t])",
                                 "y[s] = sum[t < n](where(at[s] <= t and t < at[s + 1], x[t], 0))",
                                 "y[s] = sum[t < at[s + 1]](where(t >= at[s], x[t], 0))"}) {
    const Values at = drawn("op f(x: f32[n], at: i32[b + 1]) -> (y: f32[b]) { " + body + " }", "at", {5000, 9});
    EXPECT_TRUE(std::ranges::is_sorted(at)) << body;
    EXPECT_EQ(at.front(), 0) << body;
    EXPECT_EQ(at.back(), 5000) << body;
  }
}

TEST(RandomInputs, GiveEveryGroupOfEndsItsRows) {
  for (const std::string body :
       {"let g[i < n] = sum[a < e](ends[a] <= i) y[i] = x[i] * w[g[i]]",
        "for g < e, i < ends[g] - ends[g - 1]: y[ends[g - 1] + i] = x[ends[g - 1] + i] * w[g]"}) {
    const Values ends =
        drawn("op f(x: f32[n], w: f32[e], ends: i32[e]) -> (y: f32[n]) { " + body + " }", "ends", {5000, 8});
    EXPECT_TRUE(std::ranges::is_sorted(ends)) << body;
    EXPECT_EQ(ends.front(), 625) << body;
    EXPECT_EQ(ends.back(), 5000) << body;
  }
}

TEST(RandomInputs, SpreadSlotsOverAllPages) {
  const Values slots =
      drawn("op f(cache: f32[pages, 16], slot: i32[n]) -> (y: f32[n]) { y[i] = cache[slot[i] / 16, slot[i] % 16] }",
            "slot", {100, 1000});
  EXPECT_THAT(std::ranges::max(slots), testing::AllOf(testing::Gt(1500), testing::Lt(1600)));
}

TEST(RandomInputs, KeepALongChainOfProductsNearOne) {
  for (bool shares_weights : {false, true}) {
    std::string parameters = "x: f16[d]";
    std::string body = "let h0[j < d] = x[j]";
    for (int i = 0; i < 20; ++i) {
      parameters += fmt::format(", w{}: f16[d, d]", i);
      body += fmt::format(" let h{}[j < d] = f16(sum[r < d](h{}[r] * w{}[r, j]))", i + 1, i, shares_weights ? 0 : i);
    }
    const ir::Operator op = checked("op f(" + parameters + ") -> (y: f16[d]) { " + body + " y[j] = h20[j] }");
    EXPECT_THAT(std::ranges::max(result_of(op, "y", {128})), testing::AllOf(testing::Gt(0.1), testing::Lt(20)));
  }
}

TEST(RandomInputs, DependOnTheSeedAlone) {
  const ir::Operator op = load_operator("softmax");
  const auto draw = [&](uint64_t seed) { return values_of(random_arguments(op, {700, 1001}, seed).tensors[0]); };
  EXPECT_TRUE(draw(1) == draw(1));
  EXPECT_FALSE(draw(1) == draw(2));
}

}  // namespace
}  // namespace tilewright
