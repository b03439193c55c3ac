#include "compiler/gradient/gradient.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"
#include "compiler/load.h"
#include "tests/compiler/helpers.h"
#include "tests/support/random_case.h"

namespace tilewright {
namespace {

using gradient::differentiate;
using reference::Arguments;
using reference::HostTensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// The sum over the outputs of each element times its given gradient.
double loss(const ir::Operator& op, const Arguments& call, const ir::Operator& grad, const Arguments& grad_call) {
  const std::vector<HostTensor> results = reference::interpret(op, call);
  double total = 0;
  for (size_t id = 0; id < results.size(); ++id) {
    if (!results[id].is_present() || !is_float(results[id].type())) continue;
    const Values output = values_of(results[id]);
    const Values weights = values_of(grad_call.tensors[tensor_number(grad, "d_" + op.tensors[id].name)]);
    total = std::inner_product(output.begin(), output.end(), weights.begin(), total);
  }
  return total;
}

void expect_finite_differences(const ir::Operator& op, Arguments call) {
  const ir::Operator grad = differentiate(op);
  SCOPED_TRACE(ir::to_string(op) + ir::to_string(grad));
  std::map<int, HostTensor> inputs;
  for (int id = 0; id < call.tensors.size(); ++id) {
    if (call.tensors[id].is_present()) inputs[id] = call.tensors[id];
  }
  const Arguments grad_call = reference::random_arguments(grad, call.sizes, 2, inputs);
  const std::vector<HostTensor> gradients = reference::interpret(grad, grad_call);
  for (auto& [id, input] : inputs) {
    const ir::Tensor& tensor = op.tensors[id];
    if (!is_float(tensor.type) || tensor.role == ir::Role::Const || tensor.role == ir::Role::Scalar) continue;
    const HostTensor& gradient = gradients.at(tensor_number(grad, "d_" + tensor.name));
    for (int64_t at = 0; at < input.element_count(); at += 1 + input.element_count() / 6) {
      constexpr double kStep = 1e-6;
      const double value = input.real_at(at);
      input.set_real(at, value + kStep);
      const double above = loss(op, call, grad, grad_call);
      input.set_real(at, value - kStep);
      const double below = loss(op, call, grad, grad_call);
      input.set_real(at, value);
      const double slope = (above - below) / (2 * kStep);
      if (!std::isfinite(above)) continue;  // A `max` or `min` over nothing.
      ASSERT_NEAR(gradient.real_at(at), slope, 1e-5 * (1 + std::abs(slope)) + 1e-8 * std::abs(above))
          << tensor.name << " at " << at;
    }
  }
}

TEST(Gradient, MatchesFiniteDifferencesOnBuiltins) {
  for (const std::string& name : builtin_names()) {
    if (name == "delay_line" || name == "codebook_argmax_embed" || name == "sample" || name == "gptq_sort") continue;
    if (name.starts_with("quantize_")) continue;  // Differences see the steps of their rounding.
    TypeBindings types;
    for (const auto& [parameter, type] : load_operator(name).type_arguments) types[parameter] = ElementType::F64;
    const ir::Operator op = load_operator(name, types);
    std::vector<int64_t> sizes = {3, 5, 4};
    sizes.resize(op.sizes.size(), 5);
    expect_finite_differences(op, call_with(op, sizes));
  }
}

TEST(Gradient, MatchesFiniteDifferencesOnEachKindOfIndexAndOperation) {
  for (const char* body : {
           "y[i] = sum[r < 3](x[i + r - 1] * w[r])",
           "y[i] = sum[r < 3](x[2 * i + r] * w[r])",
           "y[i] = sum[r < 2](x[i * 2 + r] * w[r]) + x[n - 1 - i] * w[i / 3] + x[-i + 2]",
           "y[i] = sum[r < i + 1](x[r] * w[i - r])",
           "y[i] = sum[r < 3, s < r + i](x[i + s] * w[r])",
           "y[i] = x[g[i]] * x[0] * w[(i * i) % n]",
           "y[i] = sum[r < g[i]](x[r]) * max[r < n, s < n](x[r] * w[s])",
           "y[i] = prod[r < i](x[r]) + min[r < i + 1](w[r] * w[r])",
           "y[i] = x[i] % w[i] + pow(x[i], 2) + pow(w[i], 3) + pow(x[i], 0) + floor(x[i])",
           "for i < n: y[g[i]] = x[i] * w[i]",
           "y[i] = w[i]; for i < n, j < 2: y[g[i] + j] = sin(x[i + j]); y[i] = y[i] * y[i - 1]",
           "let t[i < n] = x[i]; for i < n: t[g[i]] += w[i]; y[i] = t[i] * t[i]",
           "y[i] = x[i / (n / 3)] * w[i % n] + x[i / (n / 9)]",
           "y[i] = sum[r < n](x[g[i]] * w[r]) + sum[r < i](x[i * 3 / n] * w[r])",
           "let t[i < n] = sqrt(x[i]); y[i] = where(x[i] > 0, t[i], 1) + sum[r < n](where(x[r] > 0, t[r] * w[i], 0))",
           "let c[i < n] = 1.0; for i < n: c[i] = c[i - 1] + 1; y[i] = x[i] * c[i]",
           "y[i] = sum[r < i](x[r] * x[r]) + sum[r < n - i](w[i + r]) * prod[r < n - 1 - i](x[r + i + 1] + 1)",
           "y[i] = max[r < n - i](x[i + r] * w[i + r - 1]) + where(i > 0, min[r < i](w[r]), 0)",
           "let p[i < n] = max[r < i + 1](x[r]); y[i] = p[i] + log(sum[r < i + 1](exp(x[r] - p[i]) * abs(w[r])))",
           "for i < n: y[i] = w[i] * y[i - 1] + x[i]",
           "for i < n: y[n - 1 - i] = where(i == 0, 1, y[n - i]) * x[i]",
           "y[i] = w[i]; for i < n - 2: y[i + 2] += tanh(y[i + 1] * x[i]) - y[i] * y[i + 3]",
           "y[i] = x[i]; for i < n: y[i] = w[i] * y[i] + y[max(i - g[i], 0)] * sin(y[g[i]])",
           "for i < n: y[i] = max(where(i == 0, -inf, y[i - 1]), x[i] * sum[r < n](w[r]))",
           R"(let h[a < 3, t < n + 1] = w[a]
              for a < 3, t < n: h[a, t + 1] = h[a, t] * x[t] + h[a - 1, t + 2] * w[t]
              y[i] = sum[a < 3](h[a, i + 1]))",
       }) {
    const ir::Operator op = checked(std::string("op f(x: f64[n], w: f64[n], g: i32[n]) -> (y: f64[n]) {") + body + "}");
    expect_finite_differences(op, call_with(op, {7}));
  }
}

TEST(Gradient, OfADelayLineFollowsItsEchoes) {
  const ir::Operator grad = load_operator("delay_line.grad");
  Arguments call = call_with(grad, {4});
  const Values delays = {0, 1, 2, 1};
  for (int i = 0; i < 4; ++i) {
    call.tensors[tensor_number(grad, "delays")].set_real(i, delays[i]);
    call.tensors[tensor_number(grad, "d_samples")].set_real(i, i == 3 ? 8 : 0);
  }
  // The last sample is half its own and half the third, which is half its own and half the first.
  EXPECT_THAT(values_of(reference::interpret(grad, call)[tensor_number(grad, "d_samples")]), ElementsAre(2, 0, 2, 4));
}

TEST(Gradient, OfALongExpressionGrowsLinearly) {
  const auto nested = [](int depth) {
    std::string value = "x[i]";
    for (int shift = 1; shift <= depth; ++shift)
      value = "sin(" + value + " * x[i + " + std::to_string(shift) + "] + 1)";
    return checked("op f(x: f64[n]) -> (y: f64[n]) { y[i] = " + value + " }");
  };
  const auto length = [&](int depth) { return ir::to_string(differentiate(nested(depth))).size(); };
  EXPECT_LT(length(90), 4 * length(30));
  expect_finite_differences(nested(20), call_with(nested(20), {24}));
}

TEST(Gradient, MatchesFiniteDifferencesOnRandomOperators) {
  int derived = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const test_support::RandomCase random = test_support::random_case(seed, {.max_work = 300, .differentiable = true});
    if (user_error([&] { differentiate(random.op); }).find("no float tensor input") != std::string::npos) continue;
    ++derived;
    expect_finite_differences(random.op, random.calls[0]);
  }
  EXPECT_GT(derived, 150);
}

TEST(Gradient, OfAContractionIsContractions) {
  const std::string text = ir::to_string(load_operator("matmul.grad"));
  EXPECT_THAT(text, HasSubstr("d_x[p0 < m, p1 < k] = sum[j < n](d_y[p0, j] * w[p1, j])"));
  EXPECT_THAT(text, HasSubstr("d_w[p0 < k, p1 < n] = sum[i < m](d_y[i, p1] * x[i, p0])"));
  EXPECT_THAT(text, Not(HasSubstr("let")));
}

TEST(Gradient, OfLayersInSixteenBitsIsProductsThatAgreeWithWideOnes) {
  const char* text = R"(op f<T = f16>(x: T[m, k], w: T[k, k], b: T[k], v: T[k, k], u: T[k, k]) -> (y: T[m, k]) {
    let h[i < m, j < k] = tanh(sum[r < k](x[i, r] * w[j, r]) + b[j])
    let g[i < m, j < k] = sum[r < k](h[i, r] * v[j, r])
    y[i, j] = sum[r < k](g[i, r] * u[j, r] * sigmoid(g[i, r]))
  })";
  const ir::Operator narrow = differentiate(checked(text));
  EXPECT_THAT(ir::to_string(narrow), testing::AllOf(HasSubstr("= sum[j < k](d_y[p0, j] * u[j, p1])"),
                                                    HasSubstr("= sum[i < m](d_biased[i, p0])"),
                                                    HasSubstr("= sum[i < m](f16(d_g[i, p0]) * h[i, p1])")));
  const ir::Operator wide = differentiate(checked(text, {{"T", ElementType::F64}}));
  const Arguments call = call_with(narrow, {5, 4});
  std::map<std::string, Values> inputs;
  for (const char* name : {"x", "w", "b", "v", "u", "d_y"})
    inputs[name] = values_of(call.tensors.at(tensor_number(narrow, name)));
  for (const char* name : {"d_x", "d_w", "d_b", "d_v", "d_u"}) {
    EXPECT_THAT(result_of(narrow, name, call.sizes, inputs),
                testing::Pointwise(testing::DoubleNear(0.02), result_of(wide, name, call.sizes, inputs)));
  }
}

TEST(Gradient, OfAScatterIsAGatherThatLeavesItsInputOut) {
  const ir::Operator grad = load_operator("segment_sum.grad");
  ASSERT_EQ(grad.statements.size(), 1);
  EXPECT_EQ(ir::to_string(grad, grad.statements[0]), "d_x[p0 < n, p1 < f] = d_y[group[p0], p1]");
  const plan::Signature signature = ir::signature_of(grad);
  EXPECT_TRUE(signature.parameters[tensor_number(grad, "x")].optional);
  EXPECT_FALSE(signature.parameters[tensor_number(grad, "group")].optional);
}

TEST(Gradient, OfSoftmaxScattersNothingAndTakesEmptyRows) {
  const ir::Operator grad = load_operator("softmax.grad");
  EXPECT_THAT(ir::to_string(grad), Not(HasSubstr("for ")));
  EXPECT_THAT(result_of(grad, "d_x", {2, 0}), ElementsAre());
}

TEST(Gradient, SkipsConstTensorsAndScalars) {
  const plan::Signature signature = ir::signature_of(load_operator("quant_matmul.grad"));
  std::vector<std::string> names(signature.parameters.size());
  std::ranges::transform(signature.parameters, names.begin(), &plan::Parameter::name);
  EXPECT_THAT(names, ElementsAre("x", "w", "scale", "d_y", "d_x"));
}

TEST(Gradient, IsZeroWhereOnlyAnArgmaxReadsTheInput) {
  EXPECT_THAT(result_of(load_operator("codebook_argmax_embed.grad"), "d_logits", {1, 2, 3}), ElementsAre(0, 0));
}

TEST(Gradient, HandlesTiesAndZerosAsPyTorchDoes) {
  const auto gradient_of = [](const std::string& value, const Values& x) {
    const ir::Operator op = checked("op f(x: f64[3]) -> (y: f64[]) { y[] = " + value + " }");
    return result_of(differentiate(op), "d_x", {}, {{"x", x}, {"d_y", {1}}});
  };
  EXPECT_THAT(gradient_of("max[j < 3](x[j])", {1, 5, 5}), ElementsAre(0, 1, 0));
  EXPECT_THAT(gradient_of("max(x[0], x[1]) + abs(x[2])", {2, 2, 0}), ElementsAre(0.5, 0.5, 0));
  EXPECT_THAT(gradient_of("prod[j < 3](x[j])", {2, 0, 3}), ElementsAre(0, 6, 0));
  EXPECT_THAT(gradient_of("prod[j < 3](x[j])", {0, 0, 3}), ElementsAre(0, 0, 0));
}

TEST(Gradient, OfABranchThatIsNotTakenIsZero) {
  const auto gradient_of = [](const std::string& body) {
    const ir::Operator op = checked("op f(x: f32[2], g: i32[2]) -> (y: f32[2]) {" + body + "}");
    return result_of(differentiate(op), "d_x", {}, {{"x", {0, 4}}, {"g", {0, 1}}, {"d_y", {1, 1}}});
  };
  const std::string root = "let t[i < 2] = sqrt(x[i]); ";
  for (const std::string& body : {
           std::string("y[i] = where(x[i] > 0, sqrt(x[i]), 0.0)"),
           std::string("y[i] = where(x[i] == 0, 7.0, sum[r < 1](sqrt(x[i + r])))"),
           root + "y[i] = where(x[i] > 0, t[i], 0.0)",
           root + "y[i] = where(x[i] > 0, t[i], 0.0) + where(x[i] > 9, t[i], 0.0)",
           root + "y[i] = sum[r < 2](where(x[r] > i * 9, t[r], 0.0))",
           root + "y[i] = where(x[i] > 0, t[g[i]], 0.0)",
           root + "for i < 2: y[g[i]] += where(x[i] > 0, t[i], 0.0)",
           std::string("let t[i < 2] = sqrt(x[1 - i]); y[i] = sum[r < g[i]](t[r])"),
       }) {
    EXPECT_THAT(gradient_of(body), ElementsAre(0, 0.25)) << body;
  }
  const ir::Operator softplus = vector_operator("f32[n]", "y[i] = where(x[i] > 20, x[i], log(1 + exp(x[i])))");
  EXPECT_THAT(result_of(differentiate(softplus), "d_x", {2}, {{"x", {120, 1e3}}, {"d_y", {1, 1}}}), ElementsAre(1, 1));
}

// Two query heads share each key head. `z` holds the scores, and `w` the values of each query head.
ir::Operator attention(const std::string& rest, ElementType type) {
  std::string body = rest;
  for (size_t at; (at = body.find("w[j]")) != std::string::npos;) body.replace(at, 4, "v[e / (h / g), j, c]");
  return checked(R"(
      op f<T = f16>(q: T[h, s, d], k: T[g, s, d], v: T[g, s, d], sink: T[h], len: i32[h]) -> (y: T[h, s, d]) {
        let z[e < h, i < s, j < s] = where(j <= i, sum[c < d](q[e, i, c] * k[e / (h / g), j, c]) * rsqrt(d), -inf)
      )" + body + "}",
                 {{"T", type}});
}

const std::vector<std::string> kSpellingsOfAttention = {
    R"(let p[e < h, i < s, j < s] = exp(z[e, i, j] - max[r < s](z[e, i, r]))
       y[e, i, c] = sum[j < s](p[e, i, j] * w[j]) / sum[j < s](p[e, i, j]))",
    R"(let u[e < h, i < s, j < s] = exp(z[e, i, j] - max[r < s](z[e, i, r]))
       let p[e < h, i < s, j < s] = T(u[e, i, j] / sum[r < s](u[e, i, r]))
       y[e, i, c] = sum[j < s](p[e, i, j] * w[j]))",
    R"(let m[e < h, i < s] = max[j < s](z[e, i, j])
       let lse[e < h, i < s] = m[e, i] + log(sum[j < s](exp(z[e, i, j] - m[e, i])))
       y[e, i, c] = sum[j < s](exp(z[e, i, j] - lse[e, i]) * w[j]))",
    R"(y[e, i, c] = sum[j < i + 1](exp(z[e, i, j] - max[r < i + 1](z[e, i, r])) * w[j])
                    * (1 / sum[j < i + 1](exp(z[e, i, j] - max[r < i + 1](z[e, i, r])))))",
    R"(let m[e < h, i < s] = max(max[j < s](z[e, i, j]), sink[e])
       let p[e < h, i < s, j < s] = exp(z[e, i, j] - m[e, i])
       y[e, i, c] = sum[j < s](p[e, i, j] * w[j]) / (sum[j < s](p[e, i, j]) + exp(sink[e] - m[e, i])))",
    R"(let p[e < h, i < s, j < s] = pow(2.0, (z[e, i, j] - max[r < s](z[e, i, r])) * sqrt(d))
       let o[i < s, e < h, c < d] = sum[j < s](p[e, i, j] * w[j]) / sum[j < s](p[e, i, j])
       y[e, i, c] = o[i, e, c])",
    R"(let p[e < h, i < s, j < s] = where(j > i - 2, exp(z[e, i, j] - max[r < s](z[e, i, r])), 0.0)
       y[e, i, c] = sum[j < s](T(p[e, i, j]) * w[j]) / sum[j < s](p[e, i, j]))",
    R"(let u[e < h, i < s, j < s] = exp(z[e, i, j] - max[r < len[e]](z[e, i, r]))
       y[e, i, c] = sum[j < len[e]](u[e, i, j] / sum[r < len[e]](u[e, i, r]) * w[j]))",
};

reference::Arguments attention_call(const ir::Operator& op) {
  return call_with(op, {4, 3, 2, 2}, {{"len", {3, 0, 1, 2}}});
}

// How many sums or maxima run over `s`.
int sweeps_of(const ir::Operator& op) {
  const auto is_sweep = [&](const ir::Expr& expr) {
    return ir::is_reduction(expr->op) && !ir::any_node(expr->extent(), [&](const ir::Expr& size) {
             return size->op == ir::Op::Size && op.sizes[size->id] != "s";
           });
  };
  int count = 0;
  for (const ir::Statement& statement : op.statements) {
    if (op.tensors[statement.target].name == "d_sink") continue;
    ir::for_each_node(statement.value, [&](const ir::Expr& expr) { count += is_sweep(expr) ? 1 : 0; });
  }
  return count;
}

TEST(Gradient, OfAttentionIsPlainDefinitionsInAnySpelling) {
  for (const std::string& spelling : kSpellingsOfAttention) {
    const ir::Operator op = attention(spelling, ElementType::BF16);
    const ir::Operator grad = differentiate(op);
    const std::string text = ir::to_string(grad);
    SCOPED_TRACE(text);
    EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("for "), HasSubstr("argmax"))));
    for (const char* masked :
         {"d_q.p0[^\n]*(j <=? p1|j < len)", "d_k.p0[^\n]*(p1 <=? i|p1 < len)", "d_v.p0[^\n]*(p1 <=? i|p1 < len)"}) {
      EXPECT_THAT(text, testing::ContainsRegex(masked));
    }
    // The maximum, the normaliser and the result; then the three gradients.
    EXPECT_EQ(sweeps_of(grad), 6);
    EXPECT_EQ(sweeps_of(gradient::differentiate_with_reuse(op).backward), 3);
    const ir::Operator wide = attention(spelling, ElementType::F64);
    expect_finite_differences(wide, attention_call(wide));
  }
}

TEST(Gradient, OfAttentionOnOneTensorHasTheProductsOwnIndices) {
  const ir::Operator op = checked(R"(
    op packed(x: f64[2, s, 24]) -> (y: f64[2, s, 12]) {
      let z[b < 2, e < 4, i < s, j < s] = where(j <= i, sum[c < 3](x[b, i, e * 3 + c] * x[b, j, e / 2 * 3 + c + 12]), -inf)
      let p[b < 2, e < 4, i < s, j < s] = exp(z[b, e, i, j])
      let heads[b < 2, e < 4, i < s, c < 3] = sum[j < s](p[b, e, i, j] * x[b, j, 18 + e / 2 * 3 + c]) / sum[j < s](p[b, e, i, j])
      y[b, i, r] = heads[b, r / 3, i, r % 3]
    })");
  for (const int64_t length : {1, 4, 5}) expect_finite_differences(op, call_with(op, {length}));
  const ir::Operator grad = differentiate(op);
  const auto is_part = [](const ir::Tensor& tensor) { return tensor.name.starts_with("d_x_part"); };
  EXPECT_EQ(std::ranges::count_if(grad.tensors, is_part), 3) << ir::to_string(grad);
}

TEST(Gradient, LeavesOutARowWithoutWeights) {
  for (const char* score : {"where(j < i, x[j], -inf)", "x[j] + where(j >= i, -inf, 0.0)"}) {
    const ir::Operator op =
        checked(std::string("op f(x: f32[2], v: f32[2]) -> (y: f32[2]) { let z[i < 2, j < 2] = ") + score + R"(
        let p[i < 2, j < 2] = exp(z[i, j] - max[r < 2](z[i, r]))
        y[i] = sum[j < 2](p[i, j] * v[j]) / sum[j < 2](p[i, j]) })");
    const std::map<std::string, Values> inputs = {{"x", {1, 2}}, {"v", {4, 8}}, {"d_y", {1, 2}}};
    EXPECT_THAT(result_of(differentiate(op), "d_v", {}, inputs), ElementsAre(2, 0)) << score;
    EXPECT_THAT(result_of(differentiate(op), "d_x", {}, inputs), ElementsAre(0, 0)) << score;
  }
}

TEST(Gradient, KeepsAMaximumThatDoesNotCancel) {
  for (const char* value :
       {"exp(x[i] - m) / (sum[r < n](exp(x[r] - m)) + 0.5)", "exp(x[i] - m) / sum[r < n](exp(x[r] - 2 * m))",
        "exp(x[i] - m) / sum[r < n](exp(2 * (x[r] - m)))", "m + 2 * log(sum[r < n](exp(x[r] - m)))", "t[i + 1] - t[i]",
        "exp(t[i] * x[i]) / sum[r < n](exp(t[r] * x[r]))"}) {
    const ir::Operator op = checked(std::string("op f(x: f64[n]) -> (y: f64[n]) { let m = max[r < n](x[r]); "
                                                "let t[i < n] = x[i] - m; y[i] = ") +
                                    value + " }");
    EXPECT_THAT(ir::to_string(differentiate(op)), HasSubstr("argmax")) << value;
    expect_finite_differences(op, call_with(op, {5}));
  }
}

// Gives `op` the tensors of `from` that have its parameters' names.
void pass_by_name(const ir::Operator& from, const std::vector<HostTensor>& tensors, const ir::Operator& op,
                  Arguments& call) {
  for (int id = 0; id < ir::parameter_count(op); ++id) {
    const size_t source = tensor_number(from, op.tensors[id].name);
    if (op.tensors[id].role != ir::Role::Output && source < tensors.size() && tensors[source].is_present())
      call.tensors[id] = tensors[source];
  }
}

void expect_passes_to_agree(const ir::Operator& op, const Arguments& call) {
  const auto [forward, backward] = gradient::differentiate_with_reuse(op);
  const ir::Operator grad = differentiate(op);
  SCOPED_TRACE(ir::to_string(forward) + ir::to_string(backward));
  const auto run = [&](const ir::Operator& variant,
                       const std::vector<std::pair<ir::Operator, std::vector<HostTensor>>>& known) {
    Arguments arguments = reference::random_arguments(variant, call.sizes, 2);
    for (const auto& [from, tensors] : known) pass_by_name(from, tensors, variant, arguments);
    return reference::interpret(variant, arguments);
  };
  const auto expect_same = [](const ir::Operator& a, const auto& of_a, const ir::Operator& b, const auto& of_b) {
    for (int id = 0; id < ir::parameter_count(a); ++id) {
      if (!is_written(a.tensors[id].role)) continue;
      EXPECT_THAT(values_of(of_b.at(tensor_number(b, a.tensors[id].name))),
                  testing::Pointwise(testing::NanSensitiveDoubleNear(1e-9), values_of(of_a[id])));
    }
  };
  const std::vector<HostTensor> results = run(forward, {{op, call.tensors}});
  expect_same(op, reference::interpret(op, call), forward, results);
  const std::vector<HostTensor> seeds = reference::random_arguments(grad, call.sizes, 3).tensors;
  expect_same(grad, run(grad, {{grad, seeds}, {op, call.tensors}}), backward,
              run(backward, {{grad, seeds}, {forward, results}, {op, call.tensors}}));
}

TEST(Gradient, WithReuseGivesTheSameResults) {
  for (const std::string& spelling : kSpellingsOfAttention) {
    const ir::Operator op = attention(spelling, ElementType::F64);
    expect_passes_to_agree(op, attention_call(op));
  }
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const test_support::RandomCase random = test_support::random_case(seed, {.max_work = 300, .differentiable = true});
    if (user_error([&] { differentiate(random.op); }) == kNoError) expect_passes_to_agree(random.op, random.calls[0]);
  }
}

TEST(Gradient, WithReuseSavesOnlyTheStatisticsOfRows) {
  const auto parameters_of = [](const std::string& name) {
    std::vector<std::string> names;
    for (const plan::Parameter& parameter : ir::signature_of(load_operator(name)).parameters)
      names.push_back(parameter.name + (parameter.optional ? "?" : ""));
    return names;
  };
  EXPECT_THAT(parameters_of("rms_norm.forward"), ElementsAre("x", "weight", "eps", "y", "saved_0"));
  EXPECT_THAT(parameters_of("rms_norm.backward"),
              ElementsAre("x", "weight", "eps", "d_y", "y?", "saved_0", "d_x", "d_weight"));
  EXPECT_THAT(parameters_of("matmul.forward"), ElementsAre("x", "w", "y"));
}

TEST(Gradient, RefusesByName) {
  const auto refusal = [](const std::string& text) { return user_error([&] { differentiate(checked(text)); }); };
  for (const std::string loop : {"y[i] = x[i] - sum[r < i](y[r])", "y[i / 2] = y[i / 2] * x[i]"}) {
    EXPECT_THAT(refusal("op f(x: f32[n]) -> (y: f32[n]) { for i < n: " + loop + " }"),
                HasSubstr("`f.grad` cannot be derived: the `for` that writes `y` also reads it, and then each"));
  }
  EXPECT_THAT(refusal("op f(x: f32[n]) -> (y: i64[]) { y[] = argmax[j < n](x[j]) }"), HasSubstr("no float output"));
  EXPECT_THAT(refusal("op f(x: const f32[n]) -> (y: f32[n]) { y[i] = x[i] }"), HasSubstr("no float tensor input"));
  EXPECT_THAT(refusal("op f(x: f32[n], d_x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }"), HasSubstr("called `d_x`"));
}

}  // namespace
}  // namespace tilewright
