// Ten times the operator takes about ten times the work, where a quadratic pass would take a hundred.
#include <fmt/format.h>

#include "compiler/gradient/gradient.h"
#include "compiler/model/cut.h"
#include "runtime/launch/device.h"
#include "tests/schedules/growth/allocations.h"
#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {
namespace {

constexpr int kUsualLength = 10;
// A short operator's last kernel is partly empty, and its first one reads narrower tensors than the others.
constexpr double kMostGrowth = 15;
// Where the short operator fuses into 4 kernels, and the long one takes two for each further statement.
constexpr double kMostGrowthOnceUnfused = 30;

struct Pattern {
  std::string name;
  std::string text;  // Statements that make t{1} from t{0}, or one term of a sum.
  bool is_gradient = false;
  double most_growth = kMostGrowth;
};

void PrintTo(const Pattern& pattern, std::ostream* stream) { *stream << pattern.name; }

constexpr const char* kPointwise = "let t{1}[a < m, b < n] = tanh(t{0}[a, b]) * t{0}[a, b] + x[a, b]";
constexpr const char* kStencil = "let t{1}[a < m, b < n] = t{0}[a, b - 1] + t{0}[a, b + 1] * x[a, b]";
constexpr const char* kNorm = "let t{1}[a < m, b < n] = t{0}[a, b] * rsqrt(sum[c < n](t{0}[a, c] * t{0}[a, c]))";
constexpr const char* kScatter = "let t{1}[a < m, b < n] = 0.0 for a < m, b < n: t{1}[at[a], b] += t{0}[a, b]";
constexpr const char* kTap = "x[a, b + {0}] * x[a + {1}, b]";

Case repeated(const std::string& text, int length, const std::vector<int64_t>& sizes = {512, 1024}) {
  const bool is_term = !text.starts_with("let");
  std::string body = is_term ? "y[a, b] = x[a, b]" : "let t0[a < m, b < n] = x[a, b]";
  for (int i = 0; i < length; ++i) body += (is_term ? " + " : "\n") + fmt::format(fmt::runtime(text), i, i + 1);
  if (!is_term) body += fmt::format("\ny[a, b] = t{}[a, b]", length);
  return {
      "", "op f(x: f32[m, n], at: i32[m]) -> (y: f32[m, n]) {" + body + "}", {{"m", {sizes[0]}}, {"n", {sizes[1]}}}};
}

Problem problem_for(const Pattern& pattern, int length) {
  Problem problem = problem_of(repeated(pattern.text, length), Target::parse("sm_90a"));
  if (pattern.is_gradient) problem.op = gradient::differentiate(problem.op);
  return problem;
}

size_t work_of(const Pattern& pattern, int length) {
  return bytes_allocated_by([&] {
    const Space space(problem_for(pattern, length));
    const Config best = space.candidates(2, {512, 1024})[0];
    space.neighbours(best, {512, 1024});
    space.emit(best, Stage::Ptx);
  });
}

class Growth : public testing::TestWithParam<Pattern> {};

TEST_P(Growth, WorkIsLinearInLength) {
  const size_t usual = work_of(GetParam(), kUsualLength);
  ASSERT_GT(usual, 0);
  const double growth = static_cast<double>(work_of(GetParam(), 10 * kUsualLength)) / static_cast<double>(usual);
  RecordProperty("growth", fmt::format("{:.1f}", growth));
  EXPECT_LT(growth, GetParam().most_growth);
}

INSTANTIATE_TEST_SUITE_P(Patterns, Growth,
                         testing::Values(Pattern{"Pointwise", kPointwise}, Pattern{"Stencils", kStencil},
                                         Pattern{"StencilsGradient", kStencil, true, kMostGrowthOnceUnfused},
                                         Pattern{"Norms", kNorm}, Pattern{"NormsGradient", kNorm, true},
                                         Pattern{"Scatters", kScatter}, Pattern{"Taps", kTap}),
                         testing::PrintToStringParamName());

TEST(LongOperators, CheckingAndCuttingAModelIsLinear) {
  const auto work = [](int layers) {
    const std::string layer = "let t{1}[a < m, b < n] = tanh(sum[c < n](t{0}[a, c] * x[b, c])) + t{0}[a, b]";
    return static_cast<double>(bytes_allocated_by([&] { model::cut(problem_for({"", layer}, layers)); }));
  };
  EXPECT_LT(work(500), kMostGrowth * work(50));
}

TEST(LongOperators, AlternativesDoNotLengthenAsTheSquare) {
  const auto settings_offered = [](int length) {
    const Space space(problem_for({"", kStencil}, length));
    const std::vector<Config> candidates = space.candidates(2, {512, 1024});
    return (candidates.size() + space.neighbours(candidates[0], {512, 1024}).size()) * candidates[0].knobs.size();
  };
  EXPECT_LT(settings_offered(250), 5 * settings_offered(25));
}

TEST(LongOperators, LongLibraryFunctionsAreUnrolledLess) {
  const auto code_length = [](int length) {
    const Space space(problem_for({"", "sin(x[a, b] * x[{0}, b])"}, length));
    return space.emit(space.complete({}), Stage::Ptx).size();
  };
  EXPECT_LT(code_length(100), 4 * code_length(10));
}

size_t terms_of(const plan::Formula& formula) {
  size_t terms = 1;
  for (const plan::Formula& operand : formula.operands) terms += terms_of(operand);
  return terms;
}

TEST(LongOperators, TemporariesOfOneSizeShareATermOfTheWorkspace) {
  const auto workspace_terms = [](int length) {
    Problem problem = problem_for({"", kStencil, true}, length);
    problem.sizes[0].min = 1;
    const Space space(problem);
    return terms_of(space.compile(space.complete({})).plan.workspace_bytes);
  };
  EXPECT_EQ(workspace_terms(20), workspace_terms(12));
}

TEST(LongOperators, MatchTheReferenceWhereTheyAreCut) {
  const auto host = runtime::open_host();
  check_case(repeated(kNorm, 8, {3, 20}), {Target::parse("host"), host.get()}, 1);
  const Case taps = repeated("x[a, b + {0}] * x[a, {1} - b]", 150, {2, 200});
  check_case(taps, {Target::parse("host"), host.get()}, 1);
  const Space space(problem_of(taps, Target::parse("sm_90a")));
  EXPECT_TRUE(space.complete(Config::parse("layout=dense")).knobs.contains("2.family"));
}

}  // namespace
}  // namespace tilewright::test_support
