// Inputs: drawing valid ones, and finding the stray indices in a user's.
#include <gmock/gmock.h>

#include <cmath>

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
