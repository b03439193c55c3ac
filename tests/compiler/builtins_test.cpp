// The built-ins for a model's step, on values that are worked out by hand.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "compiler/load.h"
#include "tests/compiler/helpers.h"

namespace tilewright {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

ir::Operator builtin(const std::string& name, const std::string& types = "") {
  return load_operator(name, parse_type_bindings("T=f32," + types));
}

TEST(Builtins, RopeTurnsPairsAndLeavesTheRest) {
  // The first pair turns by a quarter, and the second by a half.
  const std::map<std::string, Values> inputs = {
      {"x", {1, 2, 3, 4, 5}}, {"pos", {1}}, {"cs", {1, 1, 0, 0, 0, -1, 1, 0}}};
  EXPECT_EQ(result_of(builtin("rope"), "y", {1, 1, 5, 2, 4}, inputs), (Values{-3, -2, 1, -4, 5}));
  EXPECT_EQ(result_of(builtin("rope_interleaved"), "y", {1, 1, 5, 2, 4}, inputs), (Values{-2, 1, -3, -4, 5}));
}

TEST(Builtins, AppendingKeepsTheLastOfASlotAndSkipsPadding) {
  const std::map<std::string, Values> inputs = {{"cache", {9, 9, 9, 9}}, {"x", {1, 2, 3, 4}}, {"slot", {2, -1, 2, 1}}};
  EXPECT_EQ(result_of(builtin("paged_append"), "cache", {2, 2, 1, 1, 4}, inputs), (Values{9, 4, 3, 9}));
}

TEST(Builtins, RoutingWeighsTheLikeliestExperts) {
  const std::map<std::string, Values> inputs = {
      {"logits", {std::log(2.0), std::log(1.0), std::log(6.0), std::log(1.0)}}};
  EXPECT_EQ(result_of(builtin("route"), "ids", {1, 4, 2}, inputs), (Values{2, 0}));
  EXPECT_THAT(result_of(builtin("route"), "weights", {1, 4, 2}, inputs), Pointwise(DoubleNear(1e-6), {0.75, 0.25}));
  EXPECT_THAT(result_of(builtin("route", "R=0"), "weights", {1, 4, 2}, inputs),
              Pointwise(DoubleNear(1e-6), {0.6, 0.2}));
}

TEST(Builtins, SamplingFollowsTheKeptWeights) {
  constexpr int kDraws = 1000;
  const auto shares = [&](const std::string& types, double temperature, double top_p) {
    std::map<std::string, Values> inputs = {{"temperature", Values(kDraws, temperature)},
                                            {"top_p", Values(kDraws, top_p)},
                                            {"seed", Values(kDraws, 7)},
                                            {"pos", Values(kDraws)}};
    std::iota(inputs["pos"].begin(), inputs["pos"].end(), 0);
    for (int i = 0; i < 4 * kDraws; ++i) inputs["logits"].push_back(std::log(Values{1, 4, 2, 3}[i % 4]));
    Values found(4);
    for (const double token : result_of(builtin("sample", types), "token", {kDraws, 4}, inputs))
      found.at(static_cast<size_t>(token)) += 1.0 / kDraws;
    return found;
  };
  EXPECT_THAT(shares("K=6", 1, 1), Pointwise(DoubleNear(0.04), {0.1, 0.4, 0.2, 0.3}));
  EXPECT_THAT(shares("K=4", 1, 0.6), Pointwise(DoubleNear(0.04), {0.0, 4 / 7.0, 0.0, 3 / 7.0}));
  EXPECT_THAT(shares("K=2", 0.5, 1), Pointwise(DoubleNear(0.04), {0.0, 0.64, 0.0, 0.36}));
  EXPECT_THAT(shares("K=2", 0, 1), Pointwise(DoubleNear(1e-9), {0, 1, 0, 0}));
}

}  // namespace
}  // namespace tilewright
