// The tuner's check, on real kernels for the host: it catches every planted fault, and rejects no correct kernel.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "compiler/error.h"
#include "compiler/gradient/gradient.h"
#include "compiler/ir/signature.h"
#include "compiler/language/language.h"
#include "schedules/space.h"
#include "tests/checker/mutants.h"
#include "tests/support/random_case.h"
#include "tuner/measure/devices.h"
#include "tuner/measure/entrant.h"

namespace tilewright::test {
namespace {

// One kernel, checked as a winner is.
class Suspect {
 public:
  Suspect(const Space& space, const Config& config)
      : compiled_(space.compile(config)),
        signature_(ir::signature_of(space.problem().op)),
        executable_(rig_->device(), signature_, compiled_.plan, compiled_.code) {}

  // Nothing where its preconditions exclude the call.
  std::optional<tuner::Fixture::Inspection> check(const ir::Operator& op, const reference::Arguments& arguments,
                                                  const tuner::Examiner& examiner) {
    tuner::Fixture fixture(*rig_, op, arguments, tuner::Layout::Dense, &examiner);
    if (!tuner::Entrant::objection(fixture, executable_).empty()) return std::nullopt;
    return tuner::Entrant(fixture, executable_, {}).check(true, compiled_.intermediates);
  }

 private:
  std::unique_ptr<tuner::Rig> rig_ = tuner::open_rig(tuner::kHost);
  Compiled compiled_;
  plan::Signature signature_;
  runtime::Executable executable_;
};

// Its first parameter is the scalar that chooses a fault, and its last two axes are always equally long.
struct Example {
  std::string name;
  std::string text;
  SizePoint sizes;
  bool is_gradient = false;
};

Example layers(int count) {
  std::string parameters;
  std::string body = "let o0[i < d, j < d] = x[i, j]";
  for (int layer = 0; layer < count; ++layer) {
    parameters += fmt::format(", g{0}: const f16[d], u{0}: const f16[d, d], w{0}: const f16[d, d]", layer);
    body += fmt::format(R"(
      let s{0}[i < d] = rsqrt(sum[j < d](o{0}[i, j] * o{0}[i, j]) / d + 1e-6)
      let n{0}[i < d, j < d] = f16(o{0}[i, j] * s{0}[i] * g{0}[j])
      let h{0}[i < d, j < d] = f16(max(sum[r < d](n{0}[i, r] * u{0}[r, j]), 0.0) / d)
      let o{1}[i < d, j < d] = f16(o{0}[i, j] + sum[r < d](h{0}[i, r] * w{0}[r, j]) / 16))",
                        layer, layer + 1);
  }
  return {fmt::format("Layers{}", count),
          fmt::format("op f(fault: i32, x: f16[d, d]{}) -> (y: f16[d, d]) {{ {} y[i, j] = o{}[i, j] }}", parameters,
                      body, count),
          {96}};
}

// The error bound of its result is far wider than the result.
Example chain(int count) {
  std::string parameters;
  std::string body = "let h0[i < d, j < d] = x[i, j]";
  for (int layer = 0; layer < count; ++layer) {
    parameters += fmt::format(", w{}: bf16[d, d]", layer);
    body += fmt::format(" let h{1}[i < d, j < d] = bf16(sum[r < d](h{0}[i, r] * w{0}[r, j]))", layer, layer + 1);
  }
  return {fmt::format("Chain{}", count),
          fmt::format("op f(fault: i32, x: bf16[d, d]{}) -> (y: bf16[d, d]) {{ {} y[i, j] = h{}[i, j] }}", parameters,
                      body, count),
          {64}};
}

constexpr const char* kCausal =
    R"(op f(fault: i32, q: bf16[h, s, s], k: bf16[h, s, s], v: bf16[h, s, s]) -> (y: bf16[h, s, s]) {
  let z[e < h, i < s, j < s] = where(j <= i, sum[c < s](q[e, i, c] * k[e, j, c]) * rsqrt(s), -inf)
  let p[e < h, i < s, j < s] = exp(z[e, i, j] - max[r < s](z[e, i, r]))
  y[e, i, c] = sum[j < s](p[e, i, j] * v[e, j, c]) / sum[j < s](p[e, i, j])
})";

std::vector<Example> examples() {
  return {
      {"Pointwise", "op f(fault: i32, x: f16[n, n]) -> (y: f16[n, n]) { y[i, j] = x[i, j] * sigmoid(x[i, j]) }", {100}},
      {"SampledProduct",
       "op f(fault: i32, x: bf16[n, n], w: i8[n, n]) -> (y: bf16[n, n]) { y[i, j] = sum[r < n](x[i, r] * w[r, j]) }",
       {320}},
      {"Scatter",
       "op f(fault: i32, x: f32[n, n], g: i32[n]) -> (y: f32[n, n]) { for i < n, j < n: y[g[i], j] += x[i, j] }",
       {40}},
      {"Loss",
       R"(op f(fault: i32, x: bf16[n, n], w: bf16[n, n], target: i64[n]) -> (loss: f32[]) {
         let z[i < n, j < n] = sum[c < n](x[i, c] * w[j, c])
         let mx[i < n] = max[j < n](z[i, j])
         loss[] = sum[i < n](mx[i] + log(sum[j < n](exp(z[i, j] - mx[i]))) - z[i, target[i]]) / n
       })",
       {64}},
      {"Attention", kCausal, {2, 48}},
      {"AttentionGradient", kCausal, {2, 32}, true},
      layers(4),
      chain(8),
  };
}

using Mutation = testing::TestWithParam<Example>;

TEST_P(Mutation, IsAlwaysCaught) {
  const Example& example = GetParam();
  ir::Operator op = language::check({"test.tw", example.text});
  if (example.is_gradient) op = gradient::differentiate(op);
  const Mutant mutant = mutant_of(op, 0);
  Problem problem{mutant.op};
  for (int64_t size : example.sizes) problem.sizes.push_back({size, size});
  const Space space(problem);
  Suspect suspect(space, space.complete({}));

  const tuner::Inputs inputs;
  const tuner::Examiner examiner(op, inputs, example.sizes);
  reference::Arguments arguments = inputs.at(op, example.sizes);
  const auto check_with = [&](int64_t fault) {
    arguments.tensors[0].set_integer(0, fault);
    return suspect.check(op, arguments, examiner).value();
  };
  const tuner::Fixture::Inspection sound = check_with(0);
  EXPECT_EQ(sound.mistake, "");
  EXPECT_EQ(sound.strength.blind_spot, "");
  EXPECT_GT(sound.strength.judged, 0);
  ASSERT_GE(mutant.faults.size(), 3);
  for (int64_t i = 0; i < std::ssize(mutant.faults); ++i) EXPECT_NE(check_with(i + 1).mistake, "") << mutant.faults[i];
}

INSTANTIATE_TEST_SUITE_P(, Mutation, testing::ValuesIn(examples()), [](const auto& test) { return test.param.name; });

TEST(CorrectKernels, OfRandomOperatorsPassStepByStep) {
  const char* wanted = std::getenv("TILEWRIGHT_TEST_SEEDS");
  for (int seed = 0; seed < (wanted ? std::stoi(wanted) : 20); ++seed) {
    test_support::RandomCase example = test_support::random_case(seed);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, example.text));
    try {
      if (seed % 3 == 2) example.op = gradient::differentiate(example.op);
    } catch (const UserError&) {
      SUCCEED() << "it has no gradient, so the operator itself is checked";
    }
    const SizePoint& point = example.calls[0].sizes;
    const Space space({example.op, example.ranges});
    const tuner::Inputs inputs;
    const tuner::Examiner examiner(example.op, inputs, point);
    const Config config = seed % 2 == 0 ? space.general() : space.complete({});
    const auto found = Suspect(space, config).check(example.op, inputs.at(example.op, point), examiner);
    EXPECT_EQ(found ? found->mistake : "", "");
  }
}

}  // namespace
}  // namespace tilewright::test
