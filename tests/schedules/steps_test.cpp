// Calls, and what shares a launch.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/schedules/support/emulated_bench.h"
#include "tests/schedules/support/step_cases.h"

namespace tilewright::test_support {
namespace {

class CallingOperators : public testing::TestWithParam<Case> {
 protected:
  static void check(const Bench& bench) {
    const Space space(problem_of(GetParam(), bench.target));
    check_configs(GetParam(), space, {space.complete({})}, bench);
  }
};

TEST_P(CallingOperators, MatchTheReferenceOnTheHost) { check({Target::parse("host"), runtime::open_host().get(), 0}); }
TEST_P(CallingOperators, MatchTheReferenceOnEmulatedHopper) { check(EmulatedBench("sm_90a")); }

INSTANTIATE_TEST_SUITE_P(Calls, CallingOperators, testing::ValuesIn(call_cases()), testing::PrintToStringParamName());

class FusedScatters : public testing::TestWithParam<Case> {};

TEST_P(FusedScatters, MatchTheReferenceOnTheHost) {
  check_fused_case(GetParam(), {Target::parse("host"), runtime::open_host().get(), 0},
                   setting("TILEWRIGHT_TEST_CONFIGS", 1));
}

TEST_P(FusedScatters, MatchTheReferenceOnEmulatedHopper) {
  check_fused_case(GetParam(), EmulatedBench("sm_90a"), setting("TILEWRIGHT_TEST_CONFIGS", 1));
}

INSTANTIATE_TEST_SUITE_P(Scatters, FusedScatters, testing::ValuesIn(scatter_cases()),
                         testing::PrintToStringParamName());

class StoredOperands : public testing::TestWithParam<Case> {};

TEST_P(StoredOperands, AreComputedOnceAndMatchTheReference) {
  const std::map<std::string, std::string> expected = {
      {"ActivationGradient", "d_h_rounded d_x d_w d_bias"},
      {"GateGradient", "h_rounded d_bias rounded_operand d_x d_w"},
      {"NormedPatchesGradient", "d_h sum,d_scale,h_rounded d_w d_x"},
      {"ActivationWrittenOut", "rounded_operand y"},
      {"JoinedInputsGradient", "both_rounded d_sum_rounded d_both_rounded d_w d_a,d_b"},
      {"ThreeLayersGradient", "sum,h_rounded g,operand_rounded d_g_rounded d_biased_rounded d_x d_w d_b d_v d_u"},
      {"Einsum", "y"}};
  const EmulatedBench bench("sm_90a");
  const Space space(problem_of(GetParam(), bench.target));
  const Config config = space.complete(Config::parse("layout=dense,parts=1,tile_k=64"));
  std::vector<std::string> writes;
  for (const LaunchSummary& launch : space.explain(config, arguments_of(GetParam(), space.problem().op, 0).sizes))
    writes.push_back(fmt::format("{}", fmt::join(launch.writes, ",")));
  EXPECT_EQ(fmt::format("{}", fmt::join(writes, " ")), expected.at(GetParam().name));
  check_configs(GetParam(), space, {config}, bench);
}

INSTANTIATE_TEST_SUITE_P(Operands, StoredOperands, testing::ValuesIn(operand_cases()),
                         testing::PrintToStringParamName());

TEST(RoundedLets, AreOfferedToTheCheck) {
  const Space space(problem_of(operand_cases()[1], Target::parse("sm_80")));
  std::vector<std::string> names;
  for (const Intermediate& let : space.compile(space.complete(Config::parse("layout=dense"))).intermediates) {
    if (let.rounded_to == ElementType::BF16) names.push_back(space.problem().op.tensors[let.tensor].name);
  }
  // The bias takes `d_h` unrounded, so what the products read is not the whole story of it.
  EXPECT_EQ(names, std::vector<std::string>{"h"});
}

TEST(RoundedLets, AreNoneThatAnArgmaxCompares) {
  const char* text = R"(op f(x: f16[m, 8, n], v: f16[n]) -> (y: f16[m]) {
    let t[i < m, j < n] = sum[r < 8](x[i, r, j])
    y[i] = v[argmax[j < n - 1](t[i, j + 1])]
  })";
  const Space space(problem_of({"", text, {{"m", {5}}, {"n", {64}}}}, Target::parse("sm_80")));
  const auto launches = space.explain(space.complete(Config::parse("layout=dense,parts=1")), {5, 64});
  EXPECT_EQ(launches[0].writes, std::vector<std::string>{"t"});
}

TEST(OddRowsOfResults, AreStoredThroughSharedMemory) {
  const Case example{"", "matmul_nk", {{"m", {70}}, {"k", {16}}, {"n", {259}}}};
  const EmulatedBench bench("sm_90a");
  const Space space(problem_of(example, bench.target));
  check_configs(example, space, {space.complete(Config::parse("store=shared,tile_m=128,tile_n=128,parts=1"))}, bench);
}

TEST(Erf, StaysWithinItsBoundWhereItIsApproximated) {
  // The exact value is taken off, so that 16 bits show what is left.
  const auto spread = [](int64_t at, double) { return std::pow(-1.004, at) / 1024; };
  const Case example{.source = "op f(x: f32[n], e: f32[n]) -> (y: bf16[n]) { y[i] = erf(x[i]) - e[i] }",
                     .sizes = {{"n", {2560}}},
                     .edits = {{"x", spread}, {"e", [&](int64_t at, double) { return std::erf(spread(at, 0)); }}}};
  const EmulatedBench bench("sm_90a");
  const Space space(problem_of(example, bench.target));
  check_configs(example, space, {space.complete({})}, bench);
}

size_t launches_of(const Case& example, const std::string& config = "") {
  const Space space(problem_of(example, Target::parse("sm_90a")));
  SizePoint largest;
  for (const SizeRange& range : space.problem().sizes) largest.push_back(range.max);
  return space.explain(space.complete(Config::parse(config)), largest).size();
}

TEST(SharedLaunches, AreAsFewAsTheScattersOrderAllows) {
  const std::map<std::string, size_t> expected = {
      {"Decoding", 2},      {"Prefill", 2},    {"FlatRows", 1},     {"OneTarget", 2}, {"ReadsAroundTheWrite", 4},
      {"NeverClashing", 1}, {"WithinRows", 1}, {"AfterAProduct", 1}};
  for (const Case& example : scatter_cases())
    EXPECT_EQ(launches_of(example, "layout=fused"), expected.at(example.name)) << example.name;
}

TEST(Reductions, ShareALaunchWhereThatSavesAPass) {
  const Case cosine{"",
                    "op f(a: f32[m, n], b: f32[m, n]) -> (y: f32[m]) {\n let p[i < m] = max[j < n](a[i, j])\n"
                    " let q[i < m] = max[j < n](b[i, j])\n y[i] = sum[j < n]((a[i, j] - p[i]) * (b[i, j] - q[i])) }",
                    {{"m", {5}}, {"n", {256}}}};
  const std::string config = "layout=dense,family=rows,parts=1";
  EXPECT_EQ(launches_of(cosine, config), 1);
  const Space space(problem_of(cosine, Target::parse("sm_90a")));
  check_configs(cosine, space, {space.complete(Config::parse(config))}, EmulatedBench("sm_90a"));

  const char* counted = R"(op f(x: f32[m, n], keep: bool[m]) -> (y: f32[m, n]) {
    let peak[i < m] = max[j < n](x[i, j])
    let count[] = sum[i < m](keep[i])
    y[i, j] = (x[i, j] - peak[i]) / count[]
  })";
  const Space late(problem_of({"", counted, cosine.sizes}, Target::parse("sm_90a")));
  EXPECT_EQ(late.explain(late.complete(Config::parse(config)), {5, 256}).size(), 2);

  const char* margins = R"(op f(x: f32[n, n]) -> (a: f32[n], b: f32[n]) {
    a[i] = sum[j < n](x[i, j])
    b[j] = sum[i < n](x[i, j])
  })";
  EXPECT_EQ(launches_of({"", margins, {{"n", {64}}}}, config), 2);
}

TEST(SmallKernels, TakeFewLaunchesByDefault) {
  for (const int64_t tokens : {16, 4096}) {
    const Case step{"",
                    "qknorm_rope_append",
                    {{"t", {tokens}},
                     {"hq", {32}},
                     {"hk", {8}},
                     {"d", {128}},
                     {"maxpos", {8192}},
                     {"pages", {1024}},
                     {"ps", {16}}}};
    EXPECT_EQ(launches_of(step), 2) << tokens;
  }
  EXPECT_EQ(launches_of({"", "add_rms_norm", {{"m", {64}}, {"n", {4096}}}}), 1);
  const char* gated = R"(op f(x: f16[m, k], g: f16[k], w1: f16[n, k], w3: f16[n, k], w2: f16[k, n]) -> (y: f16[m, k]) {
    let h = rms_norm(x, g, 1e-6)
    y = matmul_nk(silu_and_mul(matmul_nk(h, w1), matmul_nk(h, w3)), w2)
  })";
  EXPECT_EQ(launches_of({"", gated, {{"m", {512}}, {"k", {1024}}, {"n", {1024}}}}), 3);
  EXPECT_EQ(launches_of({"", "route", {{"t", {64}}, {"e", {128}}, {"k", {8}}}}), 1);
}

}  // namespace
}  // namespace tilewright::test_support
