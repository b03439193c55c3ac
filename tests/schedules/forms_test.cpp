// Sums whose guards are solved, and products in disguise.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "compiler/error.h"
#include "compiler/planning/live_depth.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/product_forms.h"
#include "compiler/planning/work.h"
#include "compiler/reference/compare.h"
#include "tests/schedules/support/emulated_bench.h"
#include "tests/schedules/support/form_cases.h"

namespace tilewright::test_support {
namespace {

// An operator's statements after planning, as an operator again, so that the reference can run them.
struct Planned {
  explicit Planned(const Case& example, bool has_scans = false)
      : problem(problem_of(example, Target::parse("sm_90a"))), op(problem.op) {
    planning::Program program(problem, true);
    program.merges_parameter_axes = false;
    op.statements = planning::normalize(program);
    for (ir::Statement& statement : op.statements) {
      work = std::max(work, work_of(planning::Bounds(program), statement.loops, statement.value));
      if (has_scans) continue;
      EXPECT_EQ(statement.kind, ir::Statement::Kind::Define) << "a scatter is left";
      const planning::Nest nest = in_product_form(program, planning::nest_of(statement)).nest;
      const planning::Store& store = nest.phases[0].stores[0];
      if (store.value != statement.value)
        statement = {ir::Statement::Kind::Assign, store.tensor, nest.rows, store.indices, store.value};
    }
    for (int id = std::ssize(op.tensors); id < program.tensor_count(); ++id) op.add_tensor(program.tensor(id));
    op.index_names.resize(program.index_count(), "index");
  }

  void expect_same_results(const reference::Arguments& arguments) const {
    const std::vector<reference::HostTensor> results = reference::interpret(op, arguments);
    for (const reference::ExpectedTensor& expected : reference::expect(problem.op, arguments)) {
      const reference::Comparison comparison = compare(expected, results[expected.parameter]);
      EXPECT_TRUE(comparison.passed()) << comparison.message;
    }
  }

  Problem problem;
  ir::Operator op;
  double work = 0;  // Of the longest statement, in terms.
};

TEST(SolvedSums, KeepTheirValues) {
  for (const Case& example : solved_cases()) {
    SCOPED_TRACE(example.name);
    const Planned planned(example);
    for (size_t call : {0, 1}) planned.expect_same_results(arguments_of(example, planned.problem.op, call));
  }
}

TEST(SolvedSums, RunOnTheHost) {
  const Case& example = solved_cases().back();
  const Space space(problem_of(example, Target::parse("host")));
  check_configs(example, space, {space.general()}, {Target::parse("host"), runtime::open_host().get(), 0});
}

TEST(SolvedSums, VisitNoInsertedZeroInAnySpellingOfAConvolution) {
  const std::array bodies = {
      "op f(x: bf16[2, {c}, {fine}], w: bf16[{c}, {e}, {k}]) -> (y: f32[2, {c}, {n}]) {{ y[b, o, i] = "
      "sum[r < {e}, u < {k}](x[b, o / {e} * {e} + r, {s} * i + {d} * u - {p}] * w[o, r, u]) }}",
      "op f(x: bf16[2, {c}, {n}], w: bf16[{c}, {e}, {k}]) -> (y: f32[2, {c}, {fine}]) {{ y[b, o, j] = "
      "sum[r < {e}, u < {k}](where((j + {p} - {d} * u) % {s} == 0, x[b, o / {e} * {e} + r, (j + {p} - {d} * u) / {s}], "
      "0.0) * w[o / {e} * {e} + r, o % {e}, u]) }}",
      "op f(x: bf16[2, {c}, {n}], w: bf16[{c}, {e}, {k}]) -> (y: f32[2, {c}, {fine}]) {{ "
      "for b < 2, r < {c}, o < {e}, i < {n}, u < {k}: "
      "y[b, r / {e} * {e} + o, {s} * i + {d} * u - {p}] += x[b, r, i] * w[r, o, u] }}"};
  std::mt19937 random(0);
  const auto up_to = [&](int most) { return static_cast<int>(1 + random() % most); };
  for (int turn = 0; turn < setting("TILEWRIGHT_TEST_SEEDS", 100) / 2; ++turn) {
    const int stride = up_to(4);
    const int dilation = up_to(2) == 1 ? 1 : up_to(6);
    const int taps = up_to(7);
    const int length = 2 + up_to(9);
    const int group = up_to(3) == 1 ? 1 : 8;
    const int channels = group * up_to(3);
    const int fine = stride * length + up_to(5) - 2;
    Case example{"", fmt::format(fmt::runtime(bodies[turn % 3]), fmt::arg("c", channels), fmt::arg("e", group),
                                 fmt::arg("n", length), fmt::arg("fine", fine), fmt::arg("k", taps),
                                 fmt::arg("s", stride), fmt::arg("d", dilation), fmt::arg("p", up_to(4) - 1))};
    if (turn % 2 == 1) example.source += ".grad";
    SCOPED_TRACE(example.source);
    const Planned planned(example);
    planned.expect_same_results(arguments_of(example, planned.problem.op, 0));
    const int step = stride / std::gcd(stride, dilation);
    const int terms = std::max(fine * ((taps + step - 1) / step), std::max(length, (fine + step - 1) / step) * taps);
    EXPECT_LE(planned.work, 1.25 * 2 * channels * group * terms);
  }
}

TEST(RunningSums, AreScansInAnySpelling) {
  const std::array values = {"sum[r < n - j](x[n - 1 - r])",
                             "sum[r < j + 1](x[j - r])",
                             "sum[r < j](x[j - 1 - r])",
                             "prod[r < n - 1 - j](1.0 + x[j + 1 + r] / 64.0)",
                             "max[r < n - j - 3](x[r])",
                             "sum[r < n](x[j + r])",
                             "sum[r < n](x[j - r])",
                             "sum[r < n](x[r] * (r < j))",
                             "sum[r < n](where(r > j, 0.0, x[r]))",
                             "min[r < n](where(j - r < 2 and x[r] > 0.0, x[r], inf))",
                             "sum[r < n](where(r + j < n and r >= 3, x[r], 0.0))",
                             "sum[r < min(j + 1, n - 2)](x[r])",
                             "sum[r < j](x[r] / j)",
                             "sum[r < j + 1](pow(0.9, j - r) * x[r])",
                             "sum[r < n - j](x[j + r] * pow(0.5, r + 1))",
                             "sum[r < n](where(r >= j, max[s < r + 1](x[s]), 0.0))",
                             "f32(argmax[r < j + 1](x[r]) + 1000 * argmin[r < j](x[r]))"};
  for (const std::string value : values) {
    SCOPED_TRACE(value);
    Case example{"", "op f(x: f32[n]) -> (y: f32[n]) { y[j] = " + value + " }", {{"n", {140, 5}}}};
    if (value.starts_with("f32"))
      example.edits["x"] = [](int64_t at, double drawn) { return at % 40 == 39 ? NAN : std::round(2 * drawn); };
    const Planned planned(example, true);
    EXPECT_LE(planned.work, 140);
    for (size_t call : {0, 1}) planned.expect_same_results(arguments_of(example, planned.problem.op, call));
  }
}

TEST(DisguisedProducts, KeepTheirValues) {
  for (const Case& example : disguised_products()) {
    SCOPED_TRACE(example.name);
    const Planned planned(example);
    planned.expect_same_results(arguments_of(example, planned.problem.op, 0));
  }
}

TEST(DisguisedProducts, SkipTheirDeadBlocks) {
  const std::map<std::string, double> blocks_of_terms = {
      {"sum[r < i + 1](a[i, r] * b[r, j])", 8.5},
      {"sum[r < 4096](where(abs(i - r) <= 256, a[i, r] * b[r, j], 0.0))", 3 - 2.0 / 16},
      {"where(j <= i, sum[r < 4096](a[i, r] * b[r, j]), 0.0)", 8.5}};
  for (const auto& [value, blocks] : blocks_of_terms) {
    const Case example{
        "", "op f(a: f16[4096, 4096], b: f16[4096, 4096]) -> (y: f16[4096, 4096]) { y[i, j] = " + value + " }"};
    const Problem problem = problem_of(example, Target::parse("sm_90a"));
    planning::Program program(problem, true);
    const planning::Nest nest = in_product_form(program, planning::nest_of(planning::normalize(program)[0])).nest;
    const ir::Expr sum = row_reductions(program, nest)[0];
    const auto product = match_contraction(program, sum, nest.rows);
    const auto live = product ? live_depth(program, nest, sum, *product) : std::nullopt;
    EXPECT_EQ(live ? live->mean_length(planning::Bounds(program), nest.rows) : 0, 256 * blocks) << value;
  }
}

TEST(Windows, TakeTheirFamilyByDefault) {
  const std::pair<const char*, const char*> examples[] = {
      {"op f(x: bf16[64, 96, 14, 14], w: bf16[96, 5, 5]) -> (y: bf16[64, 96, 14, 14]) {\n"
       " y[n, c, i, j] = sum[u < 5, v < 5](x[n, c, i + u - 2, j + v - 2] * w[c, u, v]) }",
       "stencil"},
      {"op f(x: bf16[1000000, 3], s: bf16[3]) -> (y: bf16[1000000, 3]) { y[i, c] = x[i, c] * s[c] }", "flat"},
      {"op f(x: bf16[4096, 4096]) -> (y: f32[4096, 32]) { y[i, g] = max[r < 128](x[i, g * 128 + r]) }", "rows"},
      {"op f(a: f32[512, 2]) -> (y: f32[512, 512]) {\n"
       " let area[i < 512] = prod[r < 2](a[i, r])\n y[i, j] = area[i] / area[j] }",
       "pointwise"}};
  for (const auto& [source, family] : examples) {
    const Space space(problem_of({"", source}, Target::parse("sm_90a")));
    EXPECT_EQ(space.complete({}).knobs["family"], family) << source;
  }
}

TEST(DisguisedProducts, TurnNoBatchSizeAwayToAlignTheirResidues) {
  const Case example{"",
                     "op f(x: bf16[n, 64, 4], w: bf16[64, 32, 3]) -> (y: bf16[n, 32, 8]) { y[b, o, i] = sum[r < 64, "
                     "u < 3](where((i + 1 - u) % 2 == 0, x[b, r, (i + 1 - u) / 2], 0.0) * w[r, o, u]) }",
                     {{"n", {16, 3}}}};
  const Space space(problem_of(example, Target::parse("sm_90a")));
  EXPECT_TRUE(space.fits(Config::parse("family=contraction,store=direct")));
  EXPECT_THROW(space.complete(Config::parse("family=contraction,store=deferred")), UserError);
}

class FormsOnGpus : public testing::TestWithParam<Case> {};

TEST_P(FormsOnGpus, MatchTheReferenceOnEmulatedHopper) {
  const EmulatedBench bench("sm_90a");
  const Space space(problem_of(GetParam(), bench.target));
  std::vector<Config> configs;
  for (const std::string& text : GetParam().configs) {
    ASSERT_TRUE(space.fits(Config::parse(text))) << text;
    configs.push_back(space.complete(Config::parse(text)));
  }
  check_configs(GetParam(), space, configs, bench);
}

INSTANTIATE_TEST_SUITE_P(Products, FormsOnGpus, testing::ValuesIn(disguised_products()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Windows, FormsOnGpus, testing::ValuesIn(window_cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::test_support
